"""A quick estimate of how many tokens a model will count."""


def estimate_tokens(text: bytes) -> int:
    return (len(text) + 2) // 3
