-- The `label_recorded` events.
SELECT position, subject_kind, subject, label, family, labelled_by, note, recorded_at
FROM {{ source('label_recorded') }}
