"""The library reads the sections that declare devices."""

from support.declared import add_widgets


def test_declared_devices_are_listed_and_leased(node, python):
    add_widgets(node, [0, 4], "memory = 1G\n")
    assert python.run(
        """
        print(*(f"{device.id} {device.kind} {device.memory().total}" for device in allot.devices()))
        with allot.lease(vendor="widget") as lease:
            print(lease.devices[0].id, lease.env["WIDGET_VISIBLE"])
        """
    ) == ["widget-0 accelerator 1073741824 widget-4 accelerator 1073741824", "widget-4 4"]


def test_a_pool_counts_the_groups_of_declared_devices_that_fit(node, python):
    add_widgets(node, [0, 1, 2, 3])
    assert python.run('print(allot._requests.capacity({"gpus": "2"}))') == ["2"]
