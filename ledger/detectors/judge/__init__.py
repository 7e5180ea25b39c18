"""Model judges: a question about a transcript, put to any OpenAI-compatible endpoint."""
