"""Runs an agent that writes down what it and the portal say: python -m ... FILE run ..."""

import json
import sys
from urllib.parse import urlsplit

from requests.adapters import HTTPAdapter
from websockets.asyncio.client import ClientConnection

from agent import cli
from roost import protocol

KINDS = {
    protocol.ABOUT_PATH: (None, "About"),
    protocol.ENROL_PATH: ("Enrol", "Enrolled"),
    protocol.POLL_PATH: ("Poll", "Claims"),
}


def overhear(file):
    send, receive, request = ClientConnection.send, ClientConnection.recv, HTTPAdapter.send

    def note(kind, text):
        if kind:
            file.write(json.dumps({"kind": kind, "message": json.loads(text)}) + "\n")

    async def sending(socket, message, **options):
        note("FromAgent", message)
        await send(socket, message, **options)

    async def receiving(socket, **options):
        note("FromPortal", message := await receive(socket, **options))
        return message

    def requesting(adapter, asked, *args, **options):
        sent, received = KINDS.get(urlsplit(asked.url).path, (None, None))
        note(sent, asked.body)
        answer = request(adapter, asked, *args, **options)
        if received and answer.ok:
            note(received, answer.content)
        return answer

    ClientConnection.send, ClientConnection.recv, HTTPAdapter.send = sending, receiving, requesting


if __name__ == "__main__":
    with open(sys.argv[1], "a", buffering=1) as transcript:
        overhear(transcript)
        sys.exit(cli.main(sys.argv[2:]))
