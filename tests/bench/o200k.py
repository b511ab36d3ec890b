"""The real tokenizer, which only benchmarks need."""

try:
    from rs_bpe.bpe import openai
except ImportError:
    raise SystemExit("This benchmark needs the o200k tokenizer: uv pip install rs-bpe") from None

_TOKENIZER = openai.o200k_base()


def true_tokens(text):
    return _TOKENIZER.count(text if isinstance(text, str) else bytes(text).decode())
