"""Mistakes in setting up get an error that says what to do, and lose nothing."""


def test_a_bad_subscription_is_refused_with_a_hint(db, receiver):
    for arguments, named in [("'hooks.test/in'", "URL"), ("'ftp://hooks.test/'", "HTTPS"),
                             ("'https://user:confidential@hooks.test/'", "credentials"),
                             ("'https://unknown.test/confidential'", "host"),
                             (f"'{receiver.url}', '{{a.*.b}}'", "type"),
                             (f"'{receiver.url}', secret => 'confidential'", "secret"),
                             (f"'{receiver.url}', scheme => 'md5'", "scheme")]:
        error = db.error(f"SELECT webhooks.subscribe({arguments})")
        assert named.lower() in error.message_primary.lower() and error.message_hint, arguments
        assert "confidential" not in f"{error.message_primary} {error.message_detail} {error.message_hint}"
    assert "confidential" not in db.cluster.log()
    assert db.rows("TABLE webhooks.subscriptions") == []


def test_subscribe_says_how_to_get_a_master_key(db, receiver):
    db.cluster.set({"webhooks.keyring_file": ""})
    hint = db.error("SELECT webhooks.subscribe(%s)", receiver.url).message_hint
    assert "webhooks.keyring_file" in hint and "openssl rand" in hint
    assert db.value("SELECT count(*) FROM webhooks.subscriptions") == 0


def test_a_missing_key_file_holds_deliveries_until_it_is_back(db, receiver):
    db.subscribe(receiver.url)
    db.cluster.set({"webhooks.keyring_file": db.cluster.dir / "absent"})
    error = db.error("SELECT webhooks.subscribe(%s)", receiver.url)
    assert "absent" in error.message_primary and error.message_hint

    # A running worker may still hold the keys that it read before.
    db.restart_worker()
    db.publish()
    db.wait("SELECT waiting_on = 'master_key' FROM webhooks.deliveries")
    assert not receiver.requests
    db.cluster.set({"webhooks.keyring_file": None})
    assert db.wait_deliveries("succeeded")[0].attempts == 1


def test_the_library_must_be_preloaded(make_cluster, receiver):
    cluster = make_cluster({"shared_preload_libraries": ""})
    db = cluster.create_database(extension=False)
    assert "shared_preload_libraries" in db.error("CREATE EXTENSION webhooks").message_hint

    cluster.restart({"shared_preload_libraries": "webhooks"})
    db.execute("CREATE EXTENSION webhooks")
    db.subscribe(receiver.url)
    cluster.set({"webhooks.enabled": False})
    event_id = db.publish()

    cluster.restart({"shared_preload_libraries": ""})
    refused = db.error("INSERT INTO webhooks.outbox (type, payload) VALUES ('a', '{}')")
    assert "shared_preload_libraries" in refused.message_hint

    cluster.restart({"shared_preload_libraries": "webhooks"})
    cluster.set({"webhooks.enabled": True})
    assert receiver.wait()[0].json["id"] == event_id
