-- Named sets of rules for what an answer does to a delivery. The rows below hold the only copy of the defaults.

CREATE TABLE webhooks.policies (
    name text PRIMARY KEY,
    timeout interval NOT NULL,
    max_attempts integer NOT NULL,
    retry_base interval NOT NULL,
    retry_cap interval NOT NULL,
    retry_on text[] NOT NULL,
    succeed_on text[] NOT NULL,
    disable_on integer[] NOT NULL
);

-- Whatever the jitter, the 29 waits of `patient` add up to between three and four days. So a delivery outlasts a long
-- weekend, and ends before five days of failure disable its subscription.
INSERT INTO webhooks.policies VALUES
    ('strict', '10 seconds', 8, '5 seconds', '1 hour', '{408,425,429,5xx}', '{2xx}', '{400,401,403,404,410,422}'),
    ('patient', '15 seconds', 30, '5 seconds', '4 hours', '{3xx,4xx,5xx,6xx,7xx,8xx,9xx,refused}', '{2xx}',
     '{410}');
