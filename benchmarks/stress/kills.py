"""SIGKILL a server at random moments under load: no returned ref may be lost, and no placeholder may change."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

from benchmarks.stress import talk
from benchmarks.stress.servers import GONE, Server
from mcp_context.store.records import REF
from mcp_context.store.store import open_store

_ROUNDS = 30


class Host:
    """Works through conversations, and repeats the call that a kill cut off."""

    def __init__(self, number):
        self.number, self.turn, self.calls = number, 0, 0
        self.unread, self.read, self.placeholders = {}, {}, {}
        self.rounds = {}

    def work(self, server):
        with suppress(*GONE):
            while True:
                self.step(server)

    def step(self, server):
        name, rounds = f"host{self.number}-{self.turn // _ROUNDS}", self.turn % _ROUNDS + 1
        messages = talk.conversation(name, rounds)
        reply = server.call("fold_history", messages=messages, conversation=name, keep_rounds=2, timing="now")
        self.calls += 1
        folded, earlier = talk.placeholders(messages, reply["messages"]), self.placeholders.get(name, {})
        assert len(folded) == max(rounds - 2, 0) and folded.items() >= earlier.items(), f"{name} changed"
        self.unread |= {REF.search(folded[i])[0]: messages[i]["content"] for i in folded.keys() - earlier.keys()}
        self.placeholders[name], self.rounds[name] = folded, rounds
        if rounds % 3 == 0:
            text = talk.output(f"{name}/long{rounds}", 2000)
            self.unread[server.call("truncate_output", text=text, conversation=name)["ref"]] = text
            self.calls += 1
            # This also brings the index up to date, so that kills fall there too.
            hits = server.call("grep_history", pattern=f"{name}/0 7:", mode="literal", conversation=name)
            assert hits.count("read_history(") == 1, hits
            self.calls += 1
        self.turn += 1

    def read_back(self, server):
        for ref, text in self.unread.items():
            assert server.original(ref) == text, f"{ref} changed"
        self.read, self.unread = self.read | self.unread, {}


def run(location, kills=200, hosts=4, seed=0):
    chance, crowd = random.Random(seed), [Host(number) for number in range(hosts)]
    with ThreadPoolExecutor(hosts) as threads:
        for _ in range(kills):
            with Server(location) as server:
                for host in crowd:
                    host.read_back(server)
                calls = sum(host.calls for host in crowd)
                working = [threads.submit(host.work, server) for host in crowd]
                # A new server spends its first moments loading conversations, and kills should fall among the writes.
                while sum(host.calls for host in crowd) < calls + hosts and not any(each.done() for each in working):
                    time.sleep(0.005)
                time.sleep(chance.uniform(0, 0.3))
            for each in working:
                each.result()
    with Server(location) as server:
        for host in crowd:
            for _ in range(3):
                host.step(server)
            host.read_back(server)
    with closing(open_store(location)) as store:
        for host in crowd:
            for ref, text in host.read.items():
                assert store.record("default", ref).text() == text, f"{ref} changed"
            for name, rounds in host.rounds.items():
                kinds = [record.kind for record in store.records(store.existing("default", name))]
                assert (kinds.count("result"), kinds.count("message")) == (rounds, 2 * rounds + 1), f"{name} differs"
    calls, refs = sum(host.calls for host in crowd), sum(len(host.read) for host in crowd)
    return {"kills": kills, "clients": hosts, "calls answered": calls, "refs read back exactly": refs}
