-- By which hash do verdicts know each rollout's whole transcript?
SELECT rollout_id, transcript_hash
FROM facts.transcripts t ANTI JOIN facts.revised r ON r.position = t.position AND r.upto > t.upto
