"""Watch any OpenAI-compatible server's answer as it streams. At a loop, hang up and ask again.

OPENAI_BASE_URL=http://127.0.0.1:8080/v1 OPENAI_API_KEY=none python guard.py MODEL "A question"
"""

import sys

from openai import OpenAI

import tokenwheel as tw


def ask(client: OpenAI, model: str, question: str, temperatures=(0.0, 0.7, 1.0)) -> str:
    messages = [{"role": "user", "content": question}]
    for temperature in temperatures:
        detector = tw.LoopDetector()
        answer = ""
        with client.chat.completions.create(
            model=model, messages=messages, temperature=temperature, stream=True
        ) as stream:
            for chunk in stream:
                piece = (chunk.choices[0].delta.content or "") if chunk.choices else ""
                answer += piece
                if detector.feed(piece):
                    break  # Closing the stream stops the server's work too.
        if not (loop := detector.finish()):
            return answer
    return answer[: loop.start]  # Every try was stuck: keep what came before the last loop.


if __name__ == "__main__":
    print(ask(OpenAI(), *sys.argv[1:3]))
