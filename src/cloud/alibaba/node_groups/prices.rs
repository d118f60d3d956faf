//! Pay-as-you-go and spot prices from ECS, and which of the two a group buys.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

use super::{
    api::part,
    objects::{Configuration, ScalingGroup, ScalingInstance, SpotPrice},
};
use crate::{
    cloud::{
        CloudError, Result,
        alibaba::client::{Client, Product},
        calls::{Field, field},
        node_groups::prices::PriceApi,
    },
    model::{Allocation, Mix, Offering, PriceList, Purchase},
};

const MAX_PAGES: usize = 20;

pub(super) struct Prices(pub Arc<Client>);

impl Prices {
    async fn on_demand(&self, instance_type: &str) -> Result<PriceList> {
        let action = "DescribePrice";
        let ask = async |disk: &[Field]| {
            let fields =
                [&[field("InstanceType", instance_type), field("PriceUnit", "Hour")][..], disk].concat();
            self.0.call::<Value>(Product::Compute, action, &fields).await.map_err(CloudError::from)
        };
        let reply = match ask(&[]).await {
            // The call also prices a system disk, and newer types do not take the default kind.
            Err(CloudError::Refused(_)) => ask(&[field("SystemDisk.Category", "cloud_essd")]).await?,
            reply => reply?,
        };
        let total = &reply["PriceInfo"]["Price"];
        let mut details = total["DetailInfos"]["DetailInfo"].as_array().into_iter().flatten();
        let price = details.find(|it| it["Resource"] == "instanceType").unwrap_or(total);
        let mut prices = PriceList::new(&part::<String>(action, total, "/Currency")?);
        prices.set(Purchase::OnDemand, instance_type, "", part(action, price, "/TradePrice")?);
        Ok(prices)
    }

    /// The history covers the last three hours, in every zone.
    async fn spot(&self, instance_type: &str) -> Result<PriceList> {
        let (action, mut offset) = ("DescribeSpotPriceHistory", 0);
        let (mut prices, mut history) = (PriceList::default(), Vec::<SpotPrice>::new());
        for _ in 0..MAX_PAGES {
            let fields =
                [field("InstanceType", instance_type), field("NetworkType", "vpc"), field("Offset", offset)];
            let reply: Value = self.0.call(Product::Compute, action, &fields).await?;
            let page: Option<Vec<SpotPrice>> = part(action, &reply, "/SpotPrices/SpotPriceType")?;
            let Some(page) = page.filter(|page| !page.is_empty()) else { break };
            prices.currency = part(action, &reply, "/Currency")?;
            history.extend(page);
            let Some(next) = reply["NextOffset"].as_u64().filter(|next| *next > offset) else { break };
            offset = next;
        }
        history.sort_by(|a, b| a.timestamp.cmp(&b.timestamp));
        history.iter().for_each(|it| prices.set(Purchase::Spot, instance_type, &it.zone_id, it.spot_price));
        Ok(prices)
    }
}

#[async_trait]
impl PriceApi for Prices {
    async fn read(&self, purchase: Purchase, types: &[String]) -> Result<PriceList> {
        let mut prices = PriceList::default();
        for name in types {
            prices.update(&match purchase {
                Purchase::OnDemand => self.on_demand(name).await?,
                Purchase::Spot => self.spot(name).await?,
            });
        }
        Ok(prices)
    }

    fn permission(&self, purchase: Purchase) -> &'static str {
        if purchase == Purchase::Spot { "ecs:DescribeSpotPriceHistory" } else { "ecs:DescribePrice" }
    }
}

fn is_spot(strategy: &str) -> bool {
    matches!(strategy, "SpotAsPriceGo" | "SpotWithPriceLimit")
}

/// The group's mix, without its types and zones.
pub(super) fn mix(group: &ScalingGroup, configuration: &Configuration) -> Mix {
    let spot_percent = if is_spot(&configuration.spot_strategy) { 100 } else { 0 };
    let allocation = |strategy: &str, pools: u32| match (group.multi_az_policy.as_str(), strategy) {
        ("COST_OPTIMIZED", _) | (_, "lowestPrice") => Allocation::Cheapest(pools as usize),
        _ => Allocation::InOrder,
    };
    // Only these two policies mix purchase options.
    if !matches!(group.multi_az_policy.as_str(), "COST_OPTIMIZED" | "COMPOSABLE") {
        return Mix { spot_percent, ..Mix::default() };
    }
    let stated = group.on_demand_percentage_above_base_capacity.map(|it| 100_u32.saturating_sub(it));
    let spot_percent = stated.unwrap_or(spot_percent);
    Mix {
        on_demand_base: group.on_demand_base_capacity,
        spot_percent,
        falls_back_to_on_demand: spot_percent > 0 && group.compensate_with_on_demand,
        on_demand_allocation: allocation(&group.allocation_strategy, 1),
        spot_allocation: allocation(&group.spot_allocation_strategy, group.spot_instance_pools),
        ..Mix::default()
    }
}

/// Auto Scaling does not list an instance's type. Its node's label gives that.
pub(super) fn offering(instance: &ScalingInstance) -> Offering {
    let strategy = &instance.spot_strategy;
    Offering {
        instance_type: None,
        zone: Some(instance.zone_id.clone()).filter(|zone| !zone.is_empty()),
        purchase: (!strategy.is_empty()).then(|| Purchase::spot_if(is_spot(strategy))),
    }
}
