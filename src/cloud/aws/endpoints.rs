//! The services that Tidegate calls, and the URL of each in a region.

use aws_config::SdkConfig;
use aws_types::service_config::ServiceConfigKey;

use crate::cloud::{CloudError, Result};

/// By the prefix of a region's name: the DNS suffix of its partition, and the suffix for dual-stack endpoints.
const PARTITIONS: [(&str, &str, &str); 6] = [
    ("cn-", "amazonaws.com.cn", "api.amazonwebservices.com.cn"),
    ("eusc-", "amazonaws.eu", "api.amazonwebservices.eu"),
    ("us-iso-", "c2s.ic.gov", "api.aws.ic.gov"),
    ("us-isob-", "sc2s.sgov.gov", "api.aws.scloud"),
    ("eu-isoe-", "cloud.adc-e.uk", "api.cloud-aws.adc-e.uk"),
    ("us-isof-", "csp.hci.ic.gov", "api.aws.hci.ic.gov"),
];

/// By the prefix of a region's name: the nearest region that has the Price List service. The first match applies.
const PRICE_LIST_REGIONS: [(&str, &str); 9] = [
    ("cn-", "cn-northwest-1"),
    ("eusc-", "eusc-de-east-1"),
    ("us-iso-", "us-iso-east-1"),
    ("us-isob-", "us-isob-east-1"),
    ("eu-isoe-", "eu-isoe-west-1"),
    ("us-isof-", "us-isof-south-1"),
    ("ap-", "ap-south-1"),
    ("eu-", "eu-central-1"),
    ("", "us-east-1"),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Service {
    AutoScaling,
    Ec2,
    Eks,
    LoadBalancing,
    Pricing,
    Sqs,
}

impl Service {
    /// The name in host names and signatures.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::AutoScaling => "autoscaling",
            Self::Ec2 => "ec2",
            Self::Eks => "eks",
            Self::LoadBalancing => "elasticloadbalancing",
            Self::Pricing => "pricing",
            Self::Sqs => "sqs",
        }
    }

    /// The name in settings. `Auto Scaling` gives `AWS_ENDPOINT_URL_AUTO_SCALING`.
    fn id(self) -> &'static str {
        match self {
            Self::AutoScaling => "Auto Scaling",
            Self::Ec2 => "EC2",
            Self::Eks => "EKS",
            Self::LoadBalancing => "Elastic Load Balancing v2",
            Self::Pricing => "Pricing",
            Self::Sqs => "SQS",
        }
    }

    pub(super) fn version(self) -> &'static str {
        match self {
            Self::AutoScaling => "2011-01-01",
            Self::Ec2 => "2016-11-15",
            Self::Eks => "2017-11-01",
            Self::LoadBalancing => "2015-12-01",
            Self::Pricing => "2017-10-15",
            Self::Sqs => "2012-11-05",
        }
    }

    /// The region that takes the calls about `region`.
    pub(super) fn serving_region(self, region: &str) -> &str {
        let nearest =
            PRICE_LIST_REGIONS.iter().find(|(prefix, _)| self == Self::Pricing && region.starts_with(prefix));
        nearest.map_or(region, |(_, serving)| *serving)
    }

    /// The service's URL, without a final slash. Settings apply in the same order as in the service's own SDK.
    pub(super) fn url(self, config: &SdkConfig, region: &str) -> Result<String> {
        if let Some(url) = self.configured_url(config) {
            return Ok(url.trim_end_matches('/').into());
        }
        // Signed requests go to this host, so the region must not be able to change the domain.
        if region.is_empty() || !region.chars().all(|it| it.is_ascii_alphanumeric() || it == '-') {
            return Err(CloudError::Denied(format!("{region:?} is not the name of a region")));
        } else if self == Self::Pricing && region.starts_with("us-gov-") {
            return Err(CloudError::Refused(
                "GovCloud has no Price List service: state the group's price".into(),
            ));
        }
        let (fips, dual_stack) = (config.use_fips() == Some(true), config.use_dual_stack() == Some(true));
        Ok(format!("https://{}", self.host(self.serving_region(region), fips, dual_stack)))
    }

    fn configured_url(self, config: &SdkConfig) -> Option<String> {
        let for_service = || {
            let key = ServiceConfigKey::builder().service_id(self.id());
            let key = key.env("AWS_ENDPOINT_URL").profile("endpoint_url").build().ok()?;
            config.service_config()?.load_config(key)
        };
        let is_set_in_code = config.get_origin("endpoint_url").is_client_config();
        let for_service = if is_set_in_code { None } else { for_service() };
        for_service.or_else(|| config.endpoint_url().map(Into::into))
    }

    fn host(self, region: &str, fips: bool, dual_stack: bool) -> String {
        let partition = PARTITIONS.iter().find(|(prefix, ..)| region.starts_with(prefix));
        let (_, suffix, dual_stack_suffix) = partition.unwrap_or(&("", "amazonaws.com", "api.aws"));
        let name = if self == Self::Pricing { "api.pricing" } else { self.name() };
        match (fips, dual_stack) {
            (false, false) => format!("{name}.{region}.{suffix}"),
            (false, true) => format!("{name}.{region}.{dual_stack_suffix}"),
            (true, true) => format!("{name}-fips.{region}.{dual_stack_suffix}"),
            // GovCloud's ordinary endpoints are its FIPS endpoints.
            (true, false) if region.starts_with("us-gov-") => format!("{name}.{region}.{suffix}"),
            (true, false) if self == Self::Eks && partition.is_none() => {
                format!("fips.eks.{region}.{suffix}")
            }
            (true, false) => format!("{name}-fips.{region}.{suffix}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use aws_types::service_config::LoadServiceConfig;

    use super::{Service::*, *};

    #[test]
    fn hosts_follow_the_partition_and_the_fips_and_dual_stack_settings() {
        for (service, region, fips, dual_stack, host) in [
            (Ec2, "eu-west-1", false, false, "ec2.eu-west-1.amazonaws.com"),
            (Ec2, "us-east-1", true, false, "ec2-fips.us-east-1.amazonaws.com"),
            (Ec2, "us-gov-west-1", true, false, "ec2.us-gov-west-1.amazonaws.com"),
            (Ec2, "eu-west-1", false, true, "ec2.eu-west-1.api.aws"),
            (Ec2, "eusc-de-east-1", false, false, "ec2.eusc-de-east-1.amazonaws.eu"),
            (Ec2, "eu-isoe-west-1", false, false, "ec2.eu-isoe-west-1.cloud.adc-e.uk"),
            (Ec2, "us-isof-south-1", true, true, "ec2-fips.us-isof-south-1.api.aws.hci.ic.gov"),
            (AutoScaling, "cn-north-1", false, false, "autoscaling.cn-north-1.amazonaws.com.cn"),
            (AutoScaling, "us-east-1", true, false, "autoscaling-fips.us-east-1.amazonaws.com"),
            (AutoScaling, "us-gov-east-1", true, false, "autoscaling.us-gov-east-1.amazonaws.com"),
            (AutoScaling, "us-gov-east-1", true, true, "autoscaling-fips.us-gov-east-1.api.aws"),
            (LoadBalancing, "us-east-1", false, true, "elasticloadbalancing.us-east-1.api.aws"),
            (
                LoadBalancing,
                "us-isob-east-1",
                false,
                false,
                "elasticloadbalancing.us-isob-east-1.sc2s.sgov.gov",
            ),
            (Pricing, "us-west-2", false, false, "api.pricing.us-east-1.amazonaws.com"),
            (Pricing, "eu-west-1", false, false, "api.pricing.eu-central-1.amazonaws.com"),
            (Pricing, "ap-northeast-1", false, true, "api.pricing.ap-south-1.api.aws"),
            (Pricing, "cn-north-1", false, false, "api.pricing.cn-northwest-1.amazonaws.com.cn"),
            (Eks, "us-east-1", true, false, "fips.eks.us-east-1.amazonaws.com"),
            (Eks, "us-iso-east-1", true, false, "eks-fips.us-iso-east-1.c2s.ic.gov"),
        ] {
            let config = SdkConfig::builder().use_fips(fips).use_dual_stack(dual_stack).build();
            assert_eq!(service.url(&config, region), Ok(format!("https://{host}")));
        }
    }

    #[test]
    fn govclouds_credentials_are_not_sent_to_another_partition_for_prices() {
        assert!(matches!(
            Pricing.url(&SdkConfig::builder().build(), "us-gov-west-1"),
            Err(CloudError::Refused(_))
        ));
    }

    #[test]
    fn a_region_cannot_change_the_domain() {
        assert!(matches!(Ec2.url(&SdkConfig::builder().build(), "x.invalid/"), Err(CloudError::Denied(_))));
    }

    #[test]
    fn the_url_for_one_service_beats_the_url_for_all() {
        #[derive(Debug)]
        struct OnlyEks;
        impl LoadServiceConfig for OnlyEks {
            fn load_config(&self, key: ServiceConfigKey<'_>) -> Option<String> {
                (key.service_id() == "EKS").then(|| "http://127.0.0.1:2/".into())
            }
        }
        let config = SdkConfig::builder().endpoint_url("http://127.0.0.1:1").service_config(OnlyEks).build();
        assert_eq!(Eks.url(&config, "us-east-1").as_deref(), Ok("http://127.0.0.1:2"));
        assert_eq!(Ec2.url(&config, "us-east-1").as_deref(), Ok("http://127.0.0.1:1"));
    }
}
