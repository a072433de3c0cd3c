-- What each error and detail means. Applications show these texts to their customers, so they name no setting or
-- function; docs/runbooks.md has the administrator's side. The details of requests are those of
-- include/core/failure.h.

CREATE OR REPLACE VIEW webhooks.error_codes (error, detail, meaning, advice) AS
VALUES
    ('dns', NULL, 'The host name could not be resolved.', 'Check the host name and its DNS records.'),
    ('dns', 'no_such_host', 'The host name does not exist in DNS.',
     'Check its spelling, and that the domain has not expired.'),
    ('dns', 'no_address', 'The host name exists, but has no IP address.', 'Add an A or AAAA record for it.'),
    ('dns', 'too_many_addresses', 'The host name has more than 64 IP addresses.', 'Publish fewer addresses for it.'),
    ('dns', 'dns_timeout', 'DNS did not answer in time.', 'Check that the domain''s name servers are up.'),
    ('dns', 'dns_failure', 'DNS answered with an error.', 'Check the domain''s name servers and its DNSSEC records.'),

    ('connect', NULL, 'No connection could be made.', 'Check that the server is running and can be reached.'),
    ('connect', 'connection_refused', 'The server refused the connection.',
     'Check that it is running and listens on the port in the URL.'),
    ('connect', 'unreachable', 'There is no network route to the server.',
     'Check the addresses in its DNS records. If it has only an IPv6 address, add an IPv4 one.'),

    ('tls', NULL, 'No secure connection could be made.', 'Check the server''s certificate and TLS settings.'),
    ('tls', 'certificate_expired', 'The server''s certificate, or one in its chain, has expired.',
     'Renew the certificate and reload the server.'),
    ('tls', 'certificate_not_yet_valid', 'The server''s certificate is not valid yet.',
     'Use the previous certificate until the new one''s start date.'),
    ('tls', 'certificate_wrong_name', 'The server''s certificate is for another host name.',
     'Use a certificate that lists the host name in the URL, or correct the URL.'),
    ('tls', 'certificate_self_signed', 'The server''s certificate is self-signed.',
     'Use a certificate from a public certificate authority.'),
    ('tls', 'certificate_chain_incomplete', 'The server did not send the certificate of its certificate''s issuer.',
     'Serve the full chain, with the intermediate certificates, from a public certificate authority.'),
    ('tls', 'certificate_untrusted', 'The server''s certificate chain does not lead to a trusted authority.',
     'Use a certificate from a public certificate authority, with all of its intermediate certificates.'),
    ('tls', 'certificate_invalid', 'The server''s certificate is damaged, too weak, or not meant for a server.',
     'Have a new server certificate issued.'),
    ('tls', 'client_certificate_rejected', 'The server requires a client certificate, and did not get one it accepts.',
     'Stop requiring one for this URL, or agree on a client certificate with the sender.'),
    ('tls', 'not_tls', 'The server does not speak TLS on this port.',
     'Turn on HTTPS there, or correct the port in the URL.'),
    ('tls', 'old_tls', 'The server offers only TLS versions before 1.2.', 'Turn on TLS 1.2 or 1.3.'),
    ('tls', 'handshake_failed', 'The server ended the TLS handshake.',
     'Check that it has a certificate for this host name, and offers current ciphers.'),

    ('timeout', NULL, 'The server did not answer in time.', 'Check that it can be reached, and answers quickly.'),
    ('timeout', 'connect_timeout', 'The server did not accept the connection in time.',
     'Check that it is up, and that no firewall drops the connection.'),
    ('timeout', 'handshake_timeout',
     'The server accepted the connection, but did not finish the TLS handshake in time.',
     'Check that it speaks HTTPS on this port, and is not overloaded.'),
    ('timeout', 'response_timeout', 'The request was sent, but the answer did not come in time.',
     'Answer with 2xx first, and do slow work afterwards.'),
    ('timeout', 'proxy_timeout', 'The sender''s proxy did not connect to the server in time.',
     'Check that the server is up, and that no firewall drops the connection. If so, contact the sender.'),

    ('protocol', NULL, 'The server gave no valid HTTP answer.', 'Look in the server''s log.'),
    ('protocol', 'connection_reset', 'The server closed or reset the connection without answering.',
     'Look in the logs of the server and its load balancer for a crash or a size limit.'),
    ('protocol', 'malformed_response', 'The answer was not valid HTTP/1.1, or had over 64 kB of headers.',
     'Check that the URL leads to a web server that speaks HTTP/1.1.'),

    ('proxy', NULL, 'The sender''s proxy did not connect to the server.',
     'Check that the server is up. If so, contact the sender.'),
    ('proxy', 'proxy_unreachable', 'The sender could not reach its own proxy.', 'Contact the sender if it goes on.'),
    ('proxy', 'proxy_authentication', 'The sender''s proxy did not accept the sender''s credentials.',
     'Contact the sender if it goes on.'),
    ('proxy', 'proxy_refused', 'The sender''s proxy could not, or would not, connect to the server.',
     'Check that the server is up. If so, contact the sender.'),

    ('http_401', 'token_replaced', 'The server refused the OAuth2 access token, so a new one is tried.',
     'Nothing, if the next try succeeds. Otherwise check the scope, and which tokens the server accepts.'),
    ('token', NULL, 'No OAuth2 access token could be obtained.', 'Check the token URL and the client''s credentials.'),
    ('token', 'token_url_refused', 'The OAuth2 token URL is not an allowed destination.',
     'Use an HTTPS token URL at a public address.'),
    ('token', 'token_unreachable', 'No secure connection could be made to the OAuth2 token server.',
     'Check the token URL, and that server''s DNS records and certificate.'),
    ('token', 'token_timeout', 'The OAuth2 token server did not answer in time.', 'Check that it is up.'),
    ('token', 'token_rejected', 'The OAuth2 token server refused to issue a token.',
     'Check the client id, the client secret, the scope and the way of authenticating.'),
    ('token', 'token_server_error', 'The OAuth2 token server answered with an error of its own.', 'Look in its log.'),
    ('token', 'token_malformed', 'The OAuth2 token server''s answer held no usable bearer token.',
     'Check that the token URL is the token endpoint.'),

    ('refused', NULL, 'The URL is not an allowed destination, so nothing was sent.',
     'Use an HTTPS URL at a public address.'),
    ('refused', 'outside_allowed_networks', 'The host has an address outside the networks allowed for it.',
     'Correct its DNS records, or add the address to the allowed networks.'),
    ('refused', 'port_not_allowed', 'The port in the URL is not allowed.',
     'Use port 443, or ask the sender to allow it.'),
    ('refused', 'https_required', 'Plain HTTP is not allowed to this address.', 'Use an HTTPS URL.'),
    ('refused', 'profile_unavailable', 'The sender has withdrawn the network access that this URL was set up with.',
     'Contact the sender.'),
    ('refused', 'invalid_url', 'The stored URL is not valid.', 'Enter the URL again.'),

    ('sender_crash', NULL, 'The sending program failed repeatedly while it talked to this server.',
     'Contact the sender.'),

    -- These involve no request.
    ('expired', NULL, 'The delivery waited for longer than events are kept.',
     'Keep the endpoint enabled and working, and ask for the event again if you need it.'),
    ('erased', NULL, 'The event was erased before it was delivered.', 'There is nothing to do: it cannot be sent.'),
    ('filter', NULL, 'The event could not be tested against the filter.',
     'Remove the filter and have the event sent again, or contact the sender.'),
    ('template', NULL, 'The body could not be made from the template.',
     'Correct the template and have the event sent again.'),
    ('template', 'body_too_large', 'The template made a body that is larger than the sender allows.',
     'Use less of the event in the template, and have the event sent again.'),
    ('template', 'invalid_template', 'The stored template is not valid.',
     'Enter the template again, and have the event sent again.')
UNION ALL
SELECT 'refused', kind || '_address', format('The host has %s, so nothing was sent.', described),
       'Make every A and AAAA record of the host a public address.'
FROM (VALUES ('loopback', 'a loopback address'), ('private', 'a private address'),
             ('carrier_nat', 'a carrier-grade NAT address'), ('link_local', 'a link-local address'),
             ('metadata', 'the address of a cloud''s metadata service'), ('unspecified', 'an unspecified address'),
             ('multicast', 'a multicast address'), ('broadcast', 'the broadcast address'),
             ('documentation', 'an address that is meant for examples'),
             ('tunnel', 'a 6to4, Teredo or IPv4-compatible address'),
             ('reserved', 'a reserved address')) addresses (kind, described)
UNION ALL
-- Every status that a receiver can give has a row, so that every error of an attempt has one.
SELECT 'http_' || status, detail, format('The server answered with status %s: %s.', status, meaning), advice
FROM generate_series(200, 999) status,
     LATERAL (SELECT meaning, advice FROM (VALUES
         (200, 299, 'it is not among those that count as a success',
          'Answer with one that is, or have it accepted too.'),
         (300, 399, 'a redirect, which is never followed', 'Change the URL to the one that the redirect leads to.'),
         (400, 499, 'it rejected the request', 'Look in the server''s log for the reason.'),
         (401, 401, 'it wants other credentials', 'Check the signing secret, and any credentials that it needs.'),
         (403, 403, 'it forbids the request', 'Check the signing secret, and any firewall or bot protection.'),
         (404, 404, 'there is nothing at this URL', 'Check the path in the URL, and that the handler is deployed.'),
         (405, 405, 'it does not take POST at this URL', 'Make the handler accept POST requests.'),
         (408, 408, 'it gave up waiting for the request', 'Check its load and its timeouts.'),
         (410, 410, 'this URL is gone for good', 'Change the URL, or remove the endpoint.'),
         (413, 413, 'the request is too large for it', 'Raise its limit on the size of a request.'),
         (415, 415, 'it does not take this content type', 'Make the handler accept JSON.'),
         (429, 429, 'it gets too many requests', 'Raise its limit, or set a rate limit on the endpoint.'),
         (500, 599, 'it failed or is unavailable', 'Look in the logs of the server and its load balancer.'),
         (600, 999, 'HTTP has no such status', 'Answer with 2xx to accept an event.')
     ) statuses (low, high, meaning, advice)
     WHERE status BETWEEN low AND high ORDER BY high - low LIMIT 1) narrowest,
     LATERAL (SELECT NULL UNION ALL SELECT 'redirect' WHERE status IN (301, 302, 303, 307, 308)) details (detail);
COMMENT ON VIEW webhooks.error_codes IS 'What each error and detail means, in words that a customer may be shown';
