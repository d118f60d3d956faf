//! A TCP relay whose connections can be made to hang without closing, as when a NAT forgets them.

use std::path::PathBuf;

use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::watch,
};

use super::Cluster;

pub struct Relay {
    pub kubeconfig: PathBuf,
    is_frozen: watch::Sender<bool>,
}

impl Relay {
    pub async fn start(cluster: &Cluster) -> Self {
        let endpoint = std::fs::read_to_string(cluster.dir().join("endpoint")).expect("the endpoint");
        let upstream = endpoint.trim().replace(' ', ":");
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let address = listener.local_addr().expect("an address").to_string();
        let kubeconfig = cluster.dir().join("relay");
        let direct = std::fs::read_to_string(cluster.operator_kubeconfig()).expect("the kubeconfig");
        std::fs::write(&kubeconfig, direct.replace(&upstream, &address)).expect("the kubeconfig is written");

        let (is_frozen, frozen) = watch::channel(false);
        tokio::spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let Ok(mut server) = TcpStream::connect(&upstream).await else { continue };
                _ = (client.set_nodelay(true), server.set_nodelay(true));
                let mut frozen = frozen.clone();
                tokio::spawn(async move {
                    tokio::select! {
                        biased;
                        () = async { _ = frozen.wait_for(|frozen| *frozen).await } => {}
                        _ = copy_bidirectional(&mut client, &mut server) => return,
                    }
                    std::future::pending::<()>().await;
                });
            }
        });
        Self { kubeconfig, is_frozen }
    }

    /// Every connection that is open now, or opens before [`Self::thaw`], hangs for ever.
    pub fn freeze(&self) {
        self.is_frozen.send_replace(true);
    }

    pub fn thaw(&self) {
        self.is_frozen.send_replace(false);
    }
}
