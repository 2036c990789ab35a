"""The providers' APIs, under Pi's names for them."""

from forge.testing.apis.anthropic import Anthropic
from forge.testing.apis.base import Api
from forge.testing.apis.completions import Completions
from forge.testing.apis.gemini import Gemini
from forge.testing.apis.responses import Responses

COMPLETIONS = "openai-completions"
APIS: dict[str, Api] = {
    COMPLETIONS: Completions(),
    "anthropic-messages": Anthropic(),
    "openai-responses": Responses(),
    "google-generative-ai": Gemini(),
}
