"""Class names from the label file that a model's configuration names."""

import os
from functools import partial

from servedebug.check.case import Case
from servedebug.check.encode import call_of, for_the_port
from servedebug.check.pipeline import Pipeline
from servedebug.core.advice import option
from servedebug.core.errors import ServedebugError
from servedebug.core.output import Output
from servedebug.core.text import quote
from servedebug.decode.ranking import Ranking, give_labels, label_from_disk
from servedebug.send.exchange import Delivery
from servedebug.send.sending import Sending, Sent, send_case


def label(pipeline: Pipeline, sent: Sent, ranking: Ranking) -> None:
    """Give labels to the outputs that are about to be ranked, from the disk or else from the server."""
    case = sent.case
    signature = case.request.signature if case.request else None
    if signature is None or not sent.result.ok or not ranking.wants_labels:
        return
    label_from_disk(sent.result, signature, ranking)
    for output in sent.result.outputs:
        spec = signature.output(output.name)
        if not (spec and spec.label_file) or output.labels or not ranking.takes(output):
            continue
        key = ("labels", case.target.source, case.target.route, output.name)
        names = pipeline.resolver.memo.once(key, partial(_from_server, pipeline, case, output))
        file = quote(os.path.basename(spec.label_file))
        if names:
            give_labels(output, names)
            output.note(f"the labels are the server's {file}, which took one more request to read")
        else:
            ways = f"pass that as {option('--labels')}, or its folder as {option('--spec')}"
            output.note(f"the model has labels in {file}; {ways}")


def _from_server(pipeline: Pipeline, case: Case, output: Output) -> dict[int, str]:
    """A server shows the file only by classifying, so it is asked to rank every class of one sample.

    A body that the user wrote is sent once, as it is, and so is a step of a sequence.
    """
    model, request, width = case.target.model, case.request, output.shape[-1]
    if model is None or request is None or case.payload.data is None or case.is_step:
        return {}
    samples = len(output.data) if model.max_batch_size else 1
    if output.data.size != samples * width:  # the server would number the classes across several axes
        return {}
    try:
        call = call_of(request)._replace(outputs=({"name": output.name, "parameters": {"classification": width}},))
        if model.max_batch_size:
            call = call._replace(feeds=[feed._replace(data=feed.data[:1]) for feed in call.feeds])
        asking = pipeline.judge(case.payload, case.target, for_the_port(call, case.target), encoded=True)
        answers = send_case(pipeline, asking, Sending(delivery=Delivery(retries=0))).result.outputs
    except ServedebugError:  # the scores have come, and are worth showing without names
        return {}
    rows = [row for answer in answers for row in answer.top or ()]
    return {entry.position: entry.label.strip() for row in rows for entry in row if entry.label}
