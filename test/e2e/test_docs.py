"""What the README and the pages for receivers and operators say, done as a reader would do it."""

import base64
import json

import pytest

from pages import blocks, paste


def test_the_readme_shows_a_delivery(make_cluster, receiver):
    db = make_cluster({"webhooks.allow_loopback": None}).create_database(extension=False)
    example, allow_loopback = blocks("README.md")[:2]
    output = paste(db, allow_loopback + example.replace("https://hooks.example.com/in", receiver.url))
    assert output.splitlines()[-1] == "succeeded|1|200|"


def test_basic_authentication_with_a_long_password(db, receiver):
    [block] = (block for block in blocks("docs/receiving.md") if "Basic" in block)
    paste(db, block, subscription=db.subscribe(receiver.url).id, user="zoë", password="p" * 100)
    db.publish()
    credentials = base64.b64encode(f"zoë:{'p' * 100}".encode()).decode()
    assert receiver.wait()[0].headers["Authorization"] == f"Basic {credentials}"


def test_the_challenge(db, receiver):
    [shown] = (block for block in blocks("docs/receiving.md", "json") if "challenge" in block)
    db.subscribe(receiver.url, verify=True)
    assert receiver.wait()[0].json["data"].keys() == json.loads(shown).keys()


def test_the_owner_of_a_database_can_dump_it_with_the_documented_grant(cluster):
    owner = cluster.create_role()
    db = cluster.create_database(options=f"OWNER {owner}")
    with pytest.raises(RuntimeError, match="permission denied"):
        cluster.run("pg_dump", "-U", owner, db.name)
    db.execute(f"GRANT pg_read_all_data TO {owner}")
    assert "COPY webhooks.outbox" in cluster.run("pg_dump", "-U", owner, db.name)


def test_a_replay_says_when_it_will_not_be_sent(db, make_receiver):
    subscription = db.subscribe(make_receiver(410, 200).url).id
    event = db.publish()
    db.wait("SELECT state = 'disabled' FROM webhooks.subscriptions")
    assert db.value("SELECT webhooks.replay(event_id => %s)", event) == 1
    assert db.notices == [f'subscription "{subscription}" is disabled, so its replayed deliveries wait']

    db.execute("SELECT webhooks.resume(%s)", subscription)
    [delivery] = db.wait_deliveries("succeeded")
    assert db.value("SELECT webhooks.replay(%s)", delivery.id) == 1
    assert len(db.notices) == 1


@pytest.mark.parametrize("page", ["delivery", "monitoring"])
def test_the_examples_of_a_page_run_in_order(private_cluster, receiver, page):
    db = private_cluster.create_database()
    examples = "".join(blocks(f"docs/{page}.md")).replace("sub_…", db.subscribe(receiver.url).id)
    paste(db, examples.replace("https://ops.example.com/in", receiver.url))
    db.publish("after.examples")
    db.wait("SELECT state = 'succeeded' FROM webhooks.deliveries WHERE event_type = 'after.examples'")
