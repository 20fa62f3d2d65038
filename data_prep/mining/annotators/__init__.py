"""Models that label things, behind one interface. A back end is one file and one line here."""

BACKENDS = {
    "gemini": "data_prep.mining.annotators.gemini:Gemini",
    "openai": "data_prep.mining.annotators.openai_compatible:OpenAiCompatible",
}
