"""Write a new index."""

from collections.abc import Mapping

from kdstore.errors import InputError
from kdstore.index.bulk import Budget
from kdstore.index.inputs.intake import Intake
from kdstore.index.stored.schema import SPLITS, Schema, check_attrs, pack_categories, write_records
from kdstore.index.stored.segment import segment_key
from kdstore.index.writing.staging import Staging
from kdstore.metrics import Metric, Space
from kdstore.storage import Draft, Version


def write_index(
    path: str,
    intake: Intake,
    *,
    metric: Metric,
    scale: str | None,
    split: str,
    attrs: Mapping[str, str] | None,
    overwrite: bool,
    budget: Budget,
) -> Version:
    if not isinstance(split, str) or split not in SPLITS:
        raise InputError(f"split must be 'variance' or 'cycle', not {split!r}")
    form = intake.infer_form()
    attrs = check_attrs(attrs, form)
    Space.check_options(metric, scale, form.nominal)
    categories = form.no_categories()
    lent = intake.lend_points(form)
    budget.require_disk_for(path, intake.count or 0, form.point_bytes, copied=lent is None)
    with Staging(form, budget, lent) as staging:
        for batch in intake.batches(form, categories, metric.check, 0, budget):
            staging.append(batch)
        schema = Schema(form, Space.fit(metric, scale, form.nominal, staging.points), split, attrs)
        staging.sort()
        records = schema.pack() | pack_categories(categories)
        with Draft.create(path, schema.specs(), overwrite=overwrite) as draft:
            draft.reserve(staging.rows(schema) | {key: len(data) for key, data in records.items()})
            write_records(draft, records)
            if staging.count:
                staging.write(draft, schema, segment_key(0))
            draft.meta = {"next_id": staging.largest_id + 1, "next_block": 1}
            return draft.commit()
