"""Extract facts from stored text and conversations with a chat model.

`jobs` schedules the work, and `extractor` runs one job. `prompt_context` and `prompt` build the
request, and `model_calls` sends it. `validation` checks each item of the reply against the source,
so that only facts which the source supports are written.
"""
