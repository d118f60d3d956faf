"""Makes each of Tidegate's calls with the official SDK, at the stand-in whose address it is given."""

import sys

from alibabacloud_ecs20140526 import client as ecs_client
from alibabacloud_ecs20140526 import models as ecs
from alibabacloud_ess20220222 import client as ess_client
from alibabacloud_ess20220222 import models as ess
from alibabacloud_tea_openapi.models import Config
from alibabacloud_vpc20160428 import client as vpc_client
from alibabacloud_vpc20160428 import models as vpc

REGION = "cn-hangzhou"
GROUP = "asg-workers"


def check_scaling(config: Config) -> None:
    client = ess_client.Client(config)
    resize = ess.ScaleWithAdjustmentRequest(
        scaling_group_id=GROUP,
        adjustment_type="TotalCapacity",
        adjustment_value=2,
        sync_activity=True,
    )
    started = client.scale_with_adjustment(resize).body.scaling_activity_id

    tag = ess.DescribeScalingGroupsRequestTags(key="k8s.io/a b+c*~é&=")
    by_tag = ess.DescribeScalingGroupsRequest(region_id=REGION, tags=[tag])
    [group] = client.describe_scaling_groups(by_tag).body.scaling_groups
    assert (group.scaling_group_id, group.lifecycle_state) == (GROUP, "Active")
    assert (group.desired_capacity, group.active_capacity, group.max_size) == (2, 1, 30)
    assert group.enable_desired_capacity and group.v_switch_ids == ["vsw-a"]
    assert tag.key in [it.tag_key for it in group.tags]

    ids = [group.active_scaling_configuration_id]
    by_id = ess.DescribeScalingConfigurationsRequest(scaling_configuration_ids=ids)
    [it] = client.describe_scaling_configurations(by_id).body.scaling_configurations
    assert (it.instance_types, it.system_disk_size) == (["m5.xlarge"], 100)
    assert it.tags[0].key == "a"

    history = ess.DescribeScalingActivitiesRequest(scaling_group_id=GROUP)
    [it] = client.describe_scaling_activities(history).body.scaling_activities
    assert (it.scaling_activity_id, it.status_code) == (started, "Failed")
    assert it.total_capacity == "2" and it.error_code and it.error_message

    members = ess.DescribeScalingInstancesRequest(scaling_group_id=GROUP)
    [it] = client.describe_scaling_instances(members).body.scaling_instances
    assert (it.lifecycle_state, it.creation_type) == ("InService", "AutoCreated")
    assert it.scaling_group_id == GROUP and it.created_time
    assert [it.scaling_configuration_id] == ids

    latest = ess.DescribeInstanceRefreshesRequest(scaling_group_id=GROUP)
    [refresh] = client.describe_instance_refreshes(latest).body.instance_refresh_tasks
    assert refresh.status == "Paused"

    removal = ess.RemoveInstancesRequest(
        scaling_group_id=GROUP,
        instance_ids=[it.instance_id],
        decrease_desired_capacity=True,
    )
    assert client.remove_instances(removal).body.scaling_activity_id


def check_compute(config: Config) -> None:
    client = ecs_client.Client(config)
    named = ecs.DescribeInstanceTypesRequest(instance_types=["g4dn.xlarge"])
    [it] = client.describe_instance_types(named).body.instance_types.instance_type
    assert (it.cpu_core_count, it.memory_size, it.gpuamount) == (4, 16, 1)
    assert it.cpu_architecture == "X86"

    versions = ecs.DescribeLaunchTemplateVersionsRequest(
        region_id=REGION, launch_template_id="asg-template"
    )
    sets = client.describe_launch_template_versions(versions).body
    newest = sets.launch_template_version_sets.launch_template_version_set[0]
    data = newest.launch_template_data
    assert (newest.version_number, data.instance_type) == (2, "m5.xlarge")
    assert (data.system_disk.size, data.tags.instance_tag[0].key) == (100, "a")


def check_prices(config: Config) -> None:
    client = ecs_client.Client(config)
    hourly = ecs.DescribePriceRequest(
        region_id=REGION, instance_type="m5.xlarge", price_unit="Hour"
    )
    price = client.describe_price(hourly).body.price_info.price
    parts = {it.resource: it.trade_price for it in price.detail_infos.detail_info}
    assert (price.currency, parts["instanceType"]) == ("CNY", 0.192)

    recent = ecs.DescribeSpotPriceHistoryRequest(
        region_id=REGION, instance_type="m5.xlarge", network_type="vpc", offset=2
    )
    page = client.describe_spot_price_history(recent).body
    [it] = page.spot_prices.spot_price_type
    assert (page.currency, page.next_offset) == ("CNY", 3)
    assert (it.zone_id, it.spot_price) == (f"{REGION}-b", 0.096) and it.timestamp


def check_network(config: Config) -> None:
    switch = vpc.DescribeVSwitchAttributesRequest(region_id=REGION, v_switch_id="vsw-a")
    reply = vpc_client.Client(config).describe_vswitch_attributes(switch)
    assert reply.body.zone_id == f"{REGION}-a"


def main(address: str) -> None:
    config = Config(
        access_key_id="STS.testing",
        access_key_secret="not-a-real-secret",
        security_token="a token",
        endpoint=address,
        protocol="http",
        read_timeout=60_000,
    )
    for check in (check_scaling, check_compute, check_prices, check_network):
        check(config)


if __name__ == "__main__":
    main(sys.argv[1])
