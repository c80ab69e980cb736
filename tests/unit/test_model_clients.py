"""What the clients of hosted models work out without making a request."""

import time
from email.utils import formatdate

import pytest

from everwas.api.bootstrap.models import chat_service, embedding_service
from everwas.api.bootstrap.settings import Settings
from everwas.workers.models.endpoint import retry_after


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "60"}, 60),
        ({"retry-after": "1.5"}, 1.5),
        ({"retry-after": "9" * 400}, 120),
        ({"retry-after": "2", "retry-after-ms": "1250"}, 1.25),
        ({"retry-after": "Sun, 06 Nov 1994 08:49:37 GMT"}, 0),
        *(
            ({"retry-after": form, "date": "Sun, 06 Nov 1994 08:49:00 GMT"}, 37)
            for form in (
                "Sun, 06 Nov 1994 08:49:37 GMT",
                "Sunday, 06-Nov-94 08:49:37 GMT",
                "Sun Nov  6 08:49:37 1994",
            )
        ),
        ({"retry-after": formatdate(time.time() + 86_400, usegmt=True)}, 120),
        *(({"retry-after": odd}, None) for odd in ("", "soon", "-1", "nan", "1 Nov 99999999999")),
    ],
    ids=lambda value: "" if isinstance(value, dict) else None,
)
def test_retry_after_is_read_in_every_form(headers, seconds):
    assert retry_after(headers) == seconds


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ({}, "ambient"),
        ({"EVERWAS_OPENAI_URL": "https://eu.api.openai.com/v1"}, "ambient"),
        ({"EVERWAS_OPENAI_KEY": "ours"}, "ours"),
        ({"OPENAI_BASE_URL": "https://other.example/v1"}, None),
        ({"EVERWAS_OPENAI_URL": "http://api.openai.com/v1"}, None),
        ({"EVERWAS_OPENAI_URL": "https://api.openai.com.example/v1"}, None),
        ({"EVERWAS_OPENAI_URL": "https://api.openai.com@other.example/v1"}, None),
        ({"EVERWAS_OPENAI_URL": "https://other.example/api.openai.com/"}, None),
        ({"EVERWAS_OPENAI_URL": "https://api.openai.com:8443/v1"}, None),
    ],
)
def test_openais_own_variable_is_for_its_own_host(monkeypatch, settings, key):
    """This only reads the settings. No request is made."""
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    for name, value in ({"OPENAI_API_KEY": "ambient"} | settings).items():
        monkeypatch.setenv(name, value)
    assert chat_service(Settings.load()).key == embedding_service(Settings.load()).key == key
