-- Which calls to a model judge were answered, and what did each cost?
--
-- Grain: an answered call (position)
-- detector: The judge, as name@version.
-- transcript_hash: The transcript that it read, whole or in part.
-- question: What it was asked.
-- score: Its score; NULL if its reply could not be parsed.
-- dropped_quotes: How many of its quotes were left out because they are not in the transcript.
-- input_tokens: What it read. NULL if the endpoint does not say.
-- output_tokens: What it wrote.
-- cost: In US dollars, if the judge's file has prices.
-- recorded_at: When it was answered, in UTC.
-- detector_hash: The judge's identity.
-- position: The position of its event in the ledger.
SELECT
    a.detector.label AS detector, subject AS transcript_hash, blob_text(question) AS question, score, dropped_quotes,
    input_tokens, output_tokens, cost, recorded_at, a.detector.hash AS detector_hash, position
FROM {{ ref('stg_judge_answered') }} a
