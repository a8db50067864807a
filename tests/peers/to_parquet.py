"""Exports a database to zstd Parquet files with PyMongoArrow.

Usage: to_parquet.py URL OUTPUT_DIRECTORY WORKER_COUNT

PyMongoArrow's built-in parallelism reads and writes in a single process. In this
script, each worker reads, converts and writes an entire partition, which is a
collection or a range of _id.
"""

import sys
import time
from functools import cache
from importlib import import_module
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path
from typing import Any

# These are imported by name, because they are not installed for the linters.
pymongo = import_module("pymongo")
parquet = import_module("pyarrow.parquet")
api = import_module("pymongoarrow.api")

SAMPLES_PER_PARTITION = 20

Query = dict[str, Any]


@cache
def open_database(url: str) -> Any:
    return pymongo.MongoClient(url).get_default_database()


def split_collection(collection: Any, partition_count: int) -> list[Query]:
    """Returns queries that partition the documents about evenly."""
    if partition_count <= 1:
        return [{}]
    sample = collection.aggregate(
        [
            {"$sample": {"size": partition_count * SAMPLES_PER_PARTITION}},
            {"$project": {"_id": 1}},
            {"$sort": {"_id": 1}},
        ]
    )
    ids = [document["_id"] for document in sample]
    bounds = [ids[len(ids) * i // partition_count] for i in range(1, partition_count)]
    inner_ranges = [{"$gte": low, "$lt": high} for low, high in pairwise(bounds)]
    id_ranges = [{"$lt": bounds[0]}, *inner_ranges, {"$gte": bounds[-1]}]
    return [{"_id": id_range} for id_range in id_ranges]


def export_partition(url: str, name: str, query: Query, path: Path) -> int:
    table = api.find_arrow_all(open_database(url)[name], query)
    parquet.write_table(table, path, compression="zstd")
    return len(table)


def main(url: str, output_directory: Path, worker_count: int) -> None:
    start_time = time.monotonic()
    output_directory.mkdir(parents=True, exist_ok=True)
    # Forked workers inherit the imports. MongoClient is not fork-safe, so the pool
    # must start before a client is created.
    with get_context("fork").Pool(worker_count) as pool:
        database = open_database(url)
        names = database.list_collection_names()
        partition_count = worker_count // len(names)
        partitions = [
            (url, name, query, output_directory / f"{name}-{i}.parquet")
            for name in names
            for i, query in enumerate(split_collection(database[name], partition_count))
        ]
        row_count = sum(pool.starmap(export_partition, partitions))
    elapsed_seconds = time.monotonic() - start_time
    print(f"per second once started: {row_count / elapsed_seconds:.0f}")


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
