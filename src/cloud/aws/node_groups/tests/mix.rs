//! What a group and each of its machines are bought as.

use super::*;
use crate::model::{Allocation, Pricing, Purchase};

async fn pricing(account: &Account) -> Pricing {
    account.read().await.pricing.unwrap()
}

fn purchases(pricing: &Pricing) -> Vec<Option<Purchase>> {
    pricing.machines.values().map(|it| it.purchase).collect()
}

fn reservations(instances: &[(&str, &str)]) -> String {
    let launched = format!("<launchTime>{}</launchTime>", ago(10).to_rfc3339());
    let items = instances
        .iter()
        .map(|(id, more)| format!("<item><instanceId>{id}</instanceId>{launched}{more}</item>"));
    format!(
        "<reservationSet><item><instancesSet>{}</instancesSet></item></reservationSet>",
        String::from_iter(items)
    )
}

#[tokio::test]
async fn a_mixed_policy_is_read_and_ec2_says_which_machines_are_spot_once_it_lists_them() {
    let account = Account::new().await;
    let policy = "<MixedInstancesPolicy>
        <LaunchTemplate><LaunchTemplateSpecification><LaunchTemplateId>lt-1</LaunchTemplateId><Version>1</Version></LaunchTemplateSpecification></LaunchTemplate>
        <InstancesDistribution>
          <OnDemandBaseCapacity>1</OnDemandBaseCapacity><OnDemandPercentageAboveBaseCapacity>25</OnDemandPercentageAboveBaseCapacity>
          <OnDemandAllocationStrategy>lowest-price</OnDemandAllocationStrategy><SpotAllocationStrategy>price-capacity-optimized</SpotAllocationStrategy>
        </InstancesDistribution></MixedInstancesPolicy>";
    account.set_groups(&[group(2, &["i-1", "i-2"], policy)]);
    account.aws.always("DescribeInstances", reservations(&[("i-1", "")]));
    let first = pricing(&account).await;
    let mix = &first.mix;
    assert_eq!((mix.on_demand_base, mix.spot_percent, mix.types.concat().as_str()), (1, 75, "m5.xlarge"));
    assert_eq!((mix.on_demand_allocation, mix.spot_allocation), (Allocation::Cheapest(1), Allocation::Any));
    assert_eq!(purchases(&first), [Some(Purchase::OnDemand), None]);

    account
        .aws
        .always("DescribeInstances", reservations(&[("i-2", "<instanceLifecycle>spot</instanceLifecycle>")]));
    for _ in 0..2 {
        assert_eq!(purchases(&pricing(&account).await), [Some(Purchase::OnDemand), Some(Purchase::Spot)]);
    }
    assert_eq!(account.aws.calls("DescribeInstances").len(), 2);
}

#[tokio::test]
async fn a_launch_templates_market_type_or_a_managed_groups_capacity_type_makes_a_group_spot() {
    let mut account = Account::new().await;
    account.set_groups(&[group(0, &[], FIRST_VERSION)]);
    for (market, spot_percent, is_priced) in [("spot", 100, true), ("capacity-block", 0, false)] {
        let data =
            format!("{M5}<instanceMarketOptions><marketType>{market}</marketType></instanceMarketOptions>");
        account.aws.always("DescribeLaunchTemplateVersions", template_version(1, &data));
        account.restart().await;
        let pricing = pricing(&account).await;
        assert_eq!((pricing.mix.spot_percent, pricing.note.is_none()), (spot_percent, is_priced));
    }

    let account = Account::new().await;
    let managed = tags(&[("eks:cluster-name", "prod"), ("eks:nodegroup-name", "jobs")]);
    account.set_groups(&[group(0, &[], &format!("{FIRST_VERSION}{managed}"))]);
    account.aws.raw("DescribeNodegroup", 200, json!({"nodegroup": {"capacityType": "SPOT"}}));
    assert_eq!(pricing(&account).await.mix.spot_percent, 100);
}
