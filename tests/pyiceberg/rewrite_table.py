"""Replaces a table's data files with ones that PyIceberg writes, with the same rows.

Usage: rewrite_table.py WAREHOUSE NAMESPACE TABLE

The new files have their columns in reverse order, their rows in descending
order of key, and Avro-compatible column names.
"""

import sys

from pyiceberg.catalog.sql import SqlCatalog


def rewrite_table(warehouse: str, namespace: str, name: str) -> None:
    catalog = SqlCatalog("kyma", uri=f"sqlite:///{warehouse}/catalog.db")
    table = catalog.load_table((namespace, name))
    with table.update_schema() as update:
        for field in table.schema().fields[1:]:
            update.move_first((field.name,))
    table.overwrite(table.scan().to_arrow().sort_by([("_kyma_pk", "descending")]))


if __name__ == "__main__":
    rewrite_table(*sys.argv[1:])
