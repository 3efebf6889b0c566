import time

from threadpoolctl import threadpool_limits

from skimbal._core.threads import map_slices


def test_slices_come_in_order_and_do_not_pile_up():
    started = []

    def square(block):
        started.append(block)
        return block**2

    with threadpool_limits(2):
        results = map_slices(square, range(50))
        first = next(results)
        time.sleep(0.05)
        assert len(started) <= 3
        assert [first, *results] == [block**2 for block in range(50)]
