//! The price APIs of AWS and Alibaba Cloud. moto has no Price List service, and one spot price for everything.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Shared, alibaba::REGION};

type Fields = BTreeMap<String, String>;

/// How AWS's price APIs answer, while the cloud's other APIs work.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum PriceApi {
    #[default]
    Up,
    Down,
    Denied,
    Silent,
}

pub fn is_price_call(action: &str) -> bool {
    matches!(action, "GetProducts" | "DescribePrice" | "DescribeSpotPriceHistory")
}

/// Never returns for a call that is to get no answer.
pub async fn hang_if_silent(state: &Shared, action: &str) {
    if is_price_call(action) && state.lock().price_api == PriceApi::Silent {
        std::future::pending::<()>().await;
    }
}

pub fn on_demand(instance_type: &str) -> f64 {
    match instance_type {
        "m5.xlarge" => 0.192,
        "m6g.xlarge" => 0.154,
        _ => 0.5,
    }
}

/// `zone` is the last letter of the zone's name.
pub fn spot(instance_type: &str, zone: char) -> f64 {
    on_demand(instance_type) * if zone == 'a' { 0.375 } else { 0.5 }
}

/// Each zone's spot price, and an older one that is listed after it.
fn history(instance_type: &str) -> impl Iterator<Item = (char, &'static str, f64)> {
    let of_zone = |zone| {
        [(zone, "2025-01-02T00:00:00Z", spot(instance_type, zone)), (zone, "2025-01-01T00:00:00Z", 9.0)]
    };
    ['a', 'b'].map(of_zone).into_iter().flatten()
}

/// The first page is empty, as it may be on AWS.
pub fn aws_products(request: &str) -> String {
    let request: Value = serde_json::from_str(request).expect("JSON");
    let filters = request["Filters"].as_array().expect("filters");
    let filter =
        |name: &str| filters.iter().find(|it| it["Field"] == name).and_then(|it| it["Value"].as_str());
    assert_eq!((&request["ServiceCode"], filter("regionCode")), (&json!("AmazonEC2"), Some("us-east-1")));
    if request["NextToken"].is_null() {
        return json!({"PriceList": [], "NextToken": "more"}).to_string();
    }
    let name = filter("instanceType").expect("a type");
    let products = [0.0, on_demand(name)].map(|price| {
        let dimensions = json!({"A.B.C": {"unit": "Hrs", "pricePerUnit": {"USD": format!("{price:.10}")}}});
        let terms = json!({"OnDemand": {"A.B": {"priceDimensions": dimensions}}});
        json!({"product": {"attributes": {"instanceType": name}}, "terms": terms}).to_string()
    });
    json!({"FormatVersion": "aws_v1", "PriceList": products}).to_string()
}

pub fn aws_spot_history(fields: &Fields) -> String {
    let types = fields.iter().filter(|(key, _)| key.starts_with("InstanceType.")).map(|(_, name)| name);
    let items = String::from_iter(types.flat_map(|name| {
        history(name).map(move |(zone, time, price)| {
            let what = format!(
                "<instanceType>{name}</instanceType><availabilityZone>us-east-1{zone}</availabilityZone>"
            );
            format!("<item>{what}<spotPrice>{price:.6}</spotPrice><timestamp>{time}</timestamp></item>")
        })
    }));
    let list = format!("<spotPriceHistorySet>{items}</spotPriceHistorySet><nextToken/>");
    format!("<DescribeSpotPriceHistoryResponse>{list}</DescribeSpotPriceHistoryResponse>")
}

/// The total includes a system disk.
pub fn alibaba_price(fields: &Fields) -> Value {
    let price = on_demand(&fields["InstanceType"]);
    let details = json!([{"Resource": "systemDisk", "TradePrice": 0.02}, {"Resource": "instanceType", "TradePrice": price}]);
    json!({"PriceInfo": {"Price": {"Currency": "CNY", "TradePrice": price + 0.02, "DetailInfos": {"DetailInfo": details}}}})
}

/// A page has one item.
pub fn alibaba_spot_history(fields: &Fields) -> Value {
    let offset: usize = fields.get("Offset").map_or(0, |it| it.parse().expect("a number"));
    let item = history(&fields["InstanceType"]).nth(offset).map(
        |(zone, time, price)| json!({"ZoneId": format!("{REGION}-{zone}"), "Timestamp": time, "SpotPrice": price}),
    );
    json!({"Currency": "CNY", "NextOffset": offset + 1, "SpotPrices": {"SpotPriceType": Vec::from_iter(item)}})
}
