SELECT env, model, device, p, share FROM fast_p WHERE share IS NOT NULL ORDER BY env, model, device, p
