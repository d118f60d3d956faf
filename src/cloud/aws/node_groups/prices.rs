//! On-demand prices from the Price List service, and spot prices from EC2. Both are for Linux.

use std::sync::Arc;

use async_trait::async_trait;
use chrono::Utc;
use roxmltree::Node;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    api::{Time, to_the_second},
    cloud::{
        Result,
        aws::{
            client::{Client, Session},
            endpoints::Service,
            xml::{string, text},
        },
        calls::{field, numbered},
        node_groups::prices::PriceApi,
        rate::Rate,
    },
    model::{PriceList, Purchase},
};

const TYPES_PER_SPOT_CALL: usize = 50;
/// A search for one type has a few results at most, but its first pages may be empty.
const MAX_PAGES: usize = 20;

pub(super) struct Prices {
    region: String,
    /// The error says that the region has no Price List service.
    price_list: Result<Client>,
    ec2: Client,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Products {
    /// Each product is a JSON document of its own.
    price_list: Vec<String>,
    next_token: Option<String>,
}

impl Prices {
    pub(super) fn new(session: &Arc<Session>, region: &str, ec2: Client) -> Self {
        let price_list = session.client(Service::Pricing, Some(Arc::new(Rate::new(5.0, 10.0))));
        Self { region: region.into(), price_list, ec2 }
    }

    fn currency(&self) -> &'static str {
        if self.region.starts_with("cn-") { "CNY" } else { "USD" }
    }

    async fn on_demand(&self, instance_type: &str, tenancy: &str) -> Result<Option<f64>> {
        let client = self.price_list.as_ref().map_err(Clone::clone)?;
        let filters = [
            ("instanceType", instance_type),
            ("regionCode", &self.region),
            ("operatingSystem", "Linux"),
            ("preInstalledSw", "NA"),
            ("capacitystatus", "Used"),
            ("marketoption", "OnDemand"),
            ("tenancy", tenancy),
        ];
        let filters =
            filters.map(|(name, value)| json!({"Type": "TERM_MATCH", "Field": name, "Value": value}));
        let mut request = json!({"ServiceCode": "AmazonEC2", "Filters": filters});
        for _ in 0..MAX_PAGES {
            let page: Products = client.post_json("AWSPriceListService", "GetProducts", &request).await?;
            let price =
                page.price_list.iter().find_map(|it| hourly_price(it, instance_type, self.currency()));
            match page.next_token.filter(|token| price.is_none() && !token.is_empty()) {
                Some(token) => request["NextToken"] = token.into(),
                None => return Ok(price),
            }
        }
        Ok(None)
    }

    /// With the present as its start, the history holds the price in force for each type and zone.
    async fn spot(&self, types: &[String], prices: &mut PriceList) -> Result<()> {
        let fields = [
            vec![field("StartTime", to_the_second(Utc::now()))],
            numbered("InstanceType.#", types),
            numbered("ProductDescription.#", &["Linux/UNIX", "Linux/UNIX (Amazon VPC)"]),
        ];
        let read = |it: Node<'_, '_>| {
            let since = text(it, "timestamp").and_then(|time| time.parse::<Time>().ok());
            let price: f64 = text(it, "spotPrice")?.parse().ok()?;
            Some((since, string(it, "instanceType")?, string(it, "availabilityZone")?, price))
        };
        let history =
            self.ec2.list("DescribeSpotPriceHistory", &fields.concat(), "spotPriceHistorySet", read).await?;
        let mut history = Vec::from_iter(history.into_iter().flatten());
        history.sort_by_key(|(since, ..)| *since);
        history.iter().for_each(|(_, name, zone, price)| prices.set(Purchase::Spot, name, zone, *price));
        Ok(())
    }
}

/// The product's on-demand price, if it is of this type and is sold by the hour.
fn hourly_price(product: &str, instance_type: &str, currency: &str) -> Option<f64> {
    let product: Value = serde_json::from_str(product).ok()?;
    let is_wanted = product["product"]["attributes"]["instanceType"] == instance_type;
    let terms = product["terms"]["OnDemand"].as_object().filter(|_| is_wanted)?.values();
    let dimensions = terms.filter_map(|term| term["priceDimensions"].as_object()).flat_map(|it| it.values());
    dimensions.filter_map(|it| it["pricePerUnit"][currency].as_str()?.parse().ok()).find(|price| *price > 0.0)
}

#[async_trait]
impl PriceApi for Prices {
    async fn read(&self, purchase: Purchase, types: &[String]) -> Result<PriceList> {
        let mut prices = PriceList::new(self.currency());
        if purchase == Purchase::Spot {
            return self.spot(types, &mut prices).await.map(|()| prices);
        }
        for name in types {
            let price = match self.on_demand(name, "Shared").await? {
                // A bare-metal type may be listed only as dedicated.
                None if name.contains(".metal") => self.on_demand(name, "Dedicated").await?,
                price => price,
            };
            price.into_iter().for_each(|price| prices.set(purchase, name, "", price));
        }
        Ok(prices)
    }

    fn batch_size(&self, purchase: Purchase) -> usize {
        if purchase == Purchase::Spot { TYPES_PER_SPOT_CALL } else { 1 }
    }

    fn permission(&self, purchase: Purchase) -> &'static str {
        if purchase == Purchase::Spot { "ec2:DescribeSpotPriceHistory" } else { "pricing:GetProducts" }
    }
}
