from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from deltaks.io.database import connect


def test_processes_that_create_one_database_at_once_all_open_it(tmp_path):
    paths = [tmp_path / f"{i // 3}.db" for i in range(30)]
    with ProcessPoolExecutor(3, get_context("spawn")) as pool:
        assert [database.count() for database in pool.map(connect, paths)] == [0] * 30
    assert sorted(tmp_path.iterdir()) == sorted(set(paths))
