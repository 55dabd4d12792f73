import os

# Before either is imported: LiteLLM would fetch its price list and read .env files, and
# LangSmith sends traces if the environment asks for them.
os.environ |= {
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
    "LITELLM_MODE": "PRODUCTION",
    "LANGSMITH_TRACING_V2": "false",
}
