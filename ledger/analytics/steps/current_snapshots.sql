-- What is each rollout's latest snapshot? It has a row for each submission, or one with none.
FROM facts.snapshots s ANTI JOIN facts.revised r ON r.position = s.position AND r.upto > s.upto
