"""A job to profile: it encodes and decodes JSON. The argument is the number of rounds."""

import json
import sys


def main(rounds: int) -> None:
    orders = [
        {"id": n, "customer": f"customer-{n % 97}", "lines": [{"sku": n * 7, "price": n / 3}] * 4}
        for n in range(2000)
    ]
    size = 0
    for _ in range(rounds):
        text = json.dumps(orders)
        size += len(text)
        orders = json.loads(text)
    print(f"{size} bytes of JSON")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
