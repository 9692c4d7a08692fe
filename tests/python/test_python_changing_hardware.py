"""A waiting allot.lease() while cards are lost and return."""

from support import wait_until
from support.jobs import NOTICE_TIME, PATIENCE, Job, leases
from support.nvidia import Loss

ASK_CUDA = """
    with allot.lease({request}) as lease:
        print(*(device.id for device in lease.devices))
        subprocess.run("cuda-devices", env=os.environ | lease.env)
"""


def start_waiting(node, python, request):
    program = python.start(ASK_CUDA.format(request=request))
    wait_until(lambda: any(each["state"] == "waiting" for each in leases(node).values()), PATIENCE)
    return program


def test_index_keeps_its_meaning_and_a_child_sees_that_card_after_an_earlier_one_is_lost(node, python):
    cards = node.add_nvidia(3)
    holder = Job(node, "--device", 1).running()
    program = start_waiting(node, python, "device=1")
    node.nvidia.lose(cards[0])
    holder.finish()
    output, errors = program.communicate(timeout=PATIENCE)
    assert output.split() == [cards[1].id] * 2, errors


def test_returned_card_reaches_the_waiter_if_it_passes_the_filter(node, python):
    good, _ = node.add_nvidia(2)
    (other,) = node.add_nvidia(name="Tesla V100-SXM2-16GB")
    for card in (other, good):
        node.nvidia.lose(card, Loss.OFF_THE_BUS)
    Job(node).running()
    program = start_waiting(node, python, "model='A100'")
    for card in (other, good):
        node.nvidia.restore(card)
    output, errors = program.communicate(timeout=NOTICE_TIME)
    assert output.split() == [good.id] * 2, errors
