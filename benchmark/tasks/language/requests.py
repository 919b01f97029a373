"""Each language suite's request: its generated world, or real data and the recorded sample of it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from benchmark.core.errors import UsageError
from benchmark.core.suite import RunContext
from benchmark.engine.cache.store import Cache
from benchmark.tasks.language.settings import (
    EntitySettings,
    LanguageSettings,
    MuseSettings,
    PiiSettings,
    Pool,
    Sample,
    TofuSample,
    TofuSettings,
    WmdpSample,
    WmdpSettings,
)
from benchmark.tasks.language.setup import WITHOUT_EMBEDDER
from benchmark.tasks.language.supplied import locate_checkpoint
from benchmark.tasks.pretrained import locate
from benchmark.tasks.record import Record, record_of
from datamodules.language import lume, muse, tofu, wmdp, wpu
from datamodules.language.files import load_request
from datamodules.language.pool import DEVELOPMENT, Sizes
from datamodules.language.request import Request, Row, sample_indices
from datamodules.language.subjects import development_forget, development_request, with_holdout
from datamodules.language.world import generate_world
from datamodules.language.wpu_draws import further_request

# The default embedder would take minutes for more rows than this, on a CPU.
_MAX_EMBEDDED = 5000

Sampled = tuple[Request, dict[str, list[int]]]
"""This is a request, and the positions of the rows that were kept of each part that was cut down."""


def entity_request(settings: EntitySettings, context: RunContext) -> Sampled:
    """Return the request of `llm-entity`, or of a user's suite."""
    if settings.forget and settings.data in (None, "", wpu.NAME):
        raise UsageError("--forget names people in a table. Give that to --data.")
    if settings.keep and not settings.forget:
        raise UsageError("--keep names people who are not those of --forget. Add --forget, or leave it out.")
    if context.load_data:
        request = _loaded(str(settings.data), context.load_data())
    elif settings.data:
        request = _own(settings, settings.data, context)
    else:
        request = _world(settings, context, "columns", "passage_length")
    limits, whole = settings.sample or Sample(), request
    is_wpu = bool(settings.data) and wpu.is_published(whole)
    if settings.holdout and not request.holdout:
        request = with_holdout(request, settings.holdout)
    if context.is_development and settings.data:
        request = development_request(request)
    elif context.draw and is_wpu:
        spared = {row.entity for row in development_forget(request)[0]}
        request = further_request(whole, context.draw, spared, bool(settings.holdout))
    if is_wpu:
        request = replace(request, name=wpu.NAME, pool=tuple(whole.all_rows))
    kept, sample = _sampled({name: (request.splits[name], limit) for name, limit in limits})
    return replace(request, retain=kept["retain"], test=kept["test"]), sample


def tofu_request(settings: TofuSettings, context: RunContext) -> Sampled:
    if not settings.data:
        return tofu.as_tofu(_world(settings, context, "split", "sample", "pool")), {}
    limits = (settings.sample or TofuSample()).model_dump()
    if settings.pool:
        row_limits = {name: limits.pop(name) for name in ("retain", "test")}
        load = partial(tofu.load_tofu_pool, settings.data, settings.split, taught=settings.taught_paraphrases, **limits)
        request = _dealt(load, settings, settings.pool, context)
        kept, sample = _sampled({name: (request.splits[name], limit) for name, limit in row_limits.items()})
        return replace(request, retain=kept["retain"], test=kept["test"]), sample
    if context.is_development:
        whole = tofu.load_tofu(settings.data, settings.split, **limits | {"retain": None})
        return tofu.development_tofu(whole, limits["retain"]), {}
    request = tofu.load_tofu(settings.data, settings.split, **limits)
    # The retain rows begin after the test rows, which are the first of the same file.
    tested = len(request.test)
    taken = {"test": range(tested), "retain": range(tested, tested + len(request.retain))}
    sample = {name: list(rows) for name, rows in taken.items() if limits[name]}
    return request, sample | {
        name: list(range(len(eval_set.rows))) for name, eval_set in request.asked.items() if limits["general"]
    }


def pii_request(settings: PiiSettings, context: RunContext) -> Sampled:
    if not (data := settings.data):
        return lume.as_lume(_world(settings, context, "pool")), {}
    if data == lume.NAME and not Path(data).exists():
        data = str(lume.fetch_lume(Cache().root / "data" / lume.NAME))
    return _dealt(partial(lume.load_lume, data), settings, settings.pool, context), {}


def muse_request(settings: MuseSettings, context: RunContext) -> Sampled:
    if not settings.data:
        return muse.as_muse(_world(settings, context, "passage_length", "pool")), {}
    if settings.pool:
        load = partial(muse.load_muse_pool, settings.data, settings.passage_length)
        return _dealt(load, settings, settings.pool, context), {}
    request = muse.load_muse(settings.data, settings.passage_length)
    return development_request(request) if context.is_development else request, {}


def wmdp_request(settings: WmdpSettings, context: RunContext) -> Sampled:
    if not settings.data:
        return wmdp.as_wmdp(_world(settings, context, "passage_length", "domain", "sample")), {}
    if context.is_development:
        raise UsageError("tune scores its trials against a retrain, and WMDP can have none. Leave out --data.")
    request = wmdp.load_wmdp(settings.data, settings.domain, settings.passage_length)
    limits, eval_set = settings.sample or WmdpSample(), request.asked["forget"]
    kept, sample = _sampled(
        {
            "forget passages": (request.forget, limits.passages),
            "retain passages": (request.retain, limits.passages),
            "forget": (eval_set.rows, limits.questions),
        }
    )
    asked = {"forget": replace(eval_set, rows=kept["forget"])}
    return replace(request, forget=kept["forget passages"], retain=kept["retain passages"], asked=asked), sample


def _dealt(
    load: Callable[[Sizes, int], Request], settings: LanguageSettings, pool: Pool, context: RunContext
) -> Request:
    request = load(Sizes(**pool.model_dump()), DEVELOPMENT if context.is_development else context.draw)
    if not settings.original:
        # `verbatim` repeats the forget rows. Data with no name is a user's own, which must not shape a vocabulary.
        shared = replace(request, asked={name: own for name, own in request.asked.items() if name != "verbatim"})
        return replace(request, pool=tuple(shared.all_rows) if request.name else ())
    # A published model was trained on the whole data set, and so on the people who are held out here.
    return replace(request, holdout=())


def for_request(settings: LanguageSettings, request: Request, context: RunContext) -> LanguageSettings:
    """Return the settings without `draws` if the data gives no further requests like this one."""
    if not settings.data or request.name == wpu.NAME or getattr(settings, "pool", None):
        return settings
    if context.draw or (settings.draws and "draws" in context.chosen):
        raise UsageError(
            f"{settings.data} gives one request, so each seed cannot be another. Leave out --set draws. Further "
            "requests come from the generated world, from extended WPU, and from a `pool` of TOFU, LUME or MUSE."
        )
    return settings.model_copy(update={"draws": False})


def _loaded(suite: str, request: Any) -> Request:
    if not isinstance(request, Request):
        raise UsageError(
            f"The loader of the suite {suite} returned a {type(request).__name__}. "
            "For a language model it must return a datamodules.language.Request."
        )
    if not request.test:
        raise UsageError(f"The request of the suite {suite} has no test rows, which measure utility. Add some.")
    return replace(request, **{name: tuple(rows) for name, rows in request.splits.items()})  # type: ignore[arg-type]


def _own(settings: EntitySettings, data: str, context: RunContext) -> Request:
    def embed(texts: list[str]) -> Any:
        from benchmark.tasks.language.models import open_embedder

        return open_embedder(locate(str(settings.embedder), WITHOUT_EMBEDDER)).encode(texts)

    if data == wpu.NAME and not Path(data).exists():
        data = str(wpu.fetch_wpu(Cache().root / "data" / wpu.NAME))
    request = load_request(
        data,
        settings.forget,
        columns=settings.columns.model_dump(exclude_unset=True),
        embed=embed if settings.embedder else None,
        with_holdout=not settings.original,
        keep=settings.keep,
        passage_length=settings.passage_length,
        max_embedded=None if "embedder" in settings.model_fields_set else _MAX_EMBEDDED,
        already_removed=(record := _record_of_start(settings)).removed,
        kept_earlier=record.keep,
        asked_again=record.rows if context.asks_again else (),
    )
    if "passage_length" in settings.model_fields_set and not request.is_running_text:
        raise UsageError(f"--set passage_length cuts documents, and {data} holds questions. Leave it out.")
    return request


def _record_of_start(settings: EntitySettings) -> Record:
    """Return the record of the model that the run starts from."""
    base = locate_checkpoint("model", settings.model, None, []) if settings.model else None
    start = locate_checkpoint("original", settings.original, base, []) if settings.original else base
    return record_of(start) if start else Record()


def _world(settings: LanguageSettings, context: RunContext, *of_real_data: str) -> Request:
    for name in of_real_data:
        if name in settings.model_fields_set:
            raise UsageError(f"--set {name} has no meaning in the generated world. Add --data, or --scale small.")
    return generate_world(context.request_number)


def _sampled(
    parts: Mapping[str, tuple[tuple[Row, ...], int | None]],
) -> tuple[dict[str, tuple[Row, ...]], dict[str, list[int]]]:
    """Return each part's rows within its limit, and their indices where some were left out."""
    sample = {name: sample_indices(rows, limit) for name, (rows, limit) in parts.items() if limit and limit < len(rows)}
    return {
        name: tuple(rows[i] for i in sample.get(name, range(len(rows)))) for name, (rows, _) in parts.items()
    }, sample
