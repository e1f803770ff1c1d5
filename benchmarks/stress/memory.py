"""A server's resident memory while ever more conversations pass through it."""

from benchmarks.stress import talk
from benchmarks.stress.servers import Server


def run(location, conversations=5000):
    import psutil

    figures = {}
    with Server(location, "--memory-mb", "50") as server:
        for number in range(1, conversations + 1):
            name = f"talk{number}"
            messages = talk.conversation(name, 4, lines=20)
            reply = server.call("fold_history", messages=messages, conversation=name, keep_rounds=1, timing="now")
            if number % 5 == 0:
                assert reply["refs"][0] in server.call("grep_history", pattern=f"{name}/0 7:", conversation=name)
                assert server.original(reply["refs"][0]) == messages[2]["content"]
            if number % (conversations // 10) == 0:
                figures[f"MB after {number:,}"] = round(psutil.Process(server.process.pid).memory_info().rss / 10**6)
    return figures
