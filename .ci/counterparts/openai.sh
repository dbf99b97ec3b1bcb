# OpenAI's own client, and a validator for the OpenAPI document.
pip_install openai openapi-spec-validator
