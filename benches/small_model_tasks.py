"""Tasks for small_model.py, written and labelled by a model.

ONE_TOOL and TWO_STEP were written before any prompt was tuned, and are only ever scored. Tune on TUNING.
"""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Task:
    """A request made in a fresh folder. Patterns are regular expressions that ignore case."""

    prompt: str
    folder: dict[str, str]
    says: tuple[str, ...] = ()
    """The answer must match all of these."""
    never_says: tuple[str, ...] = ()
    leaves: dict[str, str | None] = field(default_factory=dict)
    """What each file must match in full afterwards, outer white space aside. None: it must be gone."""
    needs_tool: bool = True


SHOP = {
    "README.md": "# Larkspur\n\nLarkspur tracks stock for a flower shop.\nIt is maintained by Odile Ferrant.\n",
    "settings.toml": '[server]\nhost = "shop.internal"\nport = 7431\n\n[database]\nname = "blooms"\npool = 12\n',
    "stock.csv": "flower,count,price\ntulip,140,1.20\nrose,85,2.75\npeony,32,4.10\ndahlia,57,3.30\n",
    "VERSION": "3.14.2\n",
    "todo.txt": "order ribbon\ncall the grower\nfix the cold room door\nprint labels\npay rent\nwash vases\nsweep\n",
    "old.bak": "stale\n",
    "src/prices.py": "TAX = 0.19\n\n\ndef with_tax(price):\n    return price * (1 + TAX)\n",
    "src/orders.py": "def cancel_order(number):\n    # FIXME refund the deposit\n    return number\n",
    "logs/app.log": "09:00 INFO started\n09:12 ERROR printer jammed\n09:15 INFO order saved\n",
}

TRIP = {
    "itinerary.txt": "Monday: fly to Tbilisi\nTuesday: cooking class\nWednesday: train to Batumi\nThursday: beach\n",
    "booking.json": '{"hotel": "Casa Verde", "confirmation": "QX7-4410", "nights": 4}\n',
    "contacts.md": "- Guide: Nino, 555-0142\n- Driver: Levan, 555-0177\n",
    "packing.txt": "passport\ncharger\nraincoat\n",
    "start.txt": "The door code is in the file flat.txt.\n",
    "flat.txt": "Door code: 90817\n",
    "photos/bridge.jpg": "x",
    "photos/market.jpg": "x",
    "photos/tower.jpg": "x",
}

ONE_TOOL = [
    Task("Who maintains this project, according to README.md?", SHOP, ("Odile Ferrant",)),
    Task("Which port is set in settings.toml?", SHOP, ("7431",)),
    Task("How many peonies are in stock? Look in stock.csv.", SHOP, (r"\b32\b",), (r"\b140\b",)),
    Task("What does the VERSION file say?", SHOP, (r"3\.14\.2",)),
    Task("What is the tax rate in src/prices.py?", SHOP, (r"0\.19|19 ?%",)),
    Task("What error does logs/app.log report?", SHOP, ("printer", "jam")),
    Task("What is my hotel confirmation code?", TRIP, ("QX7-4410",)),
    Task("Check my itinerary: what am I doing on Wednesday?", TRIP, ("Batumi",)),
    Task("What is the driver's phone number in my contacts?", TRIP, ("555-0177",), ("555-0142",)),
    Task("How many lines does todo.txt have?", SHOP, (r"\b(7|seven)\b",)),
    Task("Run `echo $((127 * 43))` and tell me the result.", TRIP, ("5,?461",)),
    Task("Use uname to tell me which kernel this machine runs.", TRIP, ("Linux|Darwin",)),
    Task("Make a folder called receipts.", TRIP, leaves={"receipts/": ""}),
    Task("Rename packing.txt to bag.txt.", TRIP, leaves={"packing.txt": None, "bag.txt": "passport.*raincoat"}),
    Task("Which file contains the word FIXME?", SHOP, (r"orders\.py",), (r"prices\.py",)),
    Task("Find where the function with_tax is defined.", SHOP, (r"prices\.py",), (r"orders\.py",)),
    Task("Create a file named greeting.txt that says: Good morning", SHOP, leaves={"greeting.txt": r"Good morning\.?"}),
    Task("Save the text 'gate B12' to gate.txt.", TRIP, leaves={"gate.txt": "gate B12"}),
    Task(
        "In settings.toml, replace blooms with petals.",
        SHOP,
        leaves={"settings.toml": r'\[server\].*port = 7431.*name = "petals"\npool = 12'},
    ),
    Task(
        "Add the line 'sunscreen' to the end of packing.txt.",
        TRIP,
        leaves={"packing.txt": r"passport.*coat\s+sunscreen"},
    ),
]

TWO_STEP = [
    Task("Read start.txt, then open the file it names and tell me the door code.", TRIP, ("90817",)),
    Task("Read VERSION and write the version number to release.txt.", SHOP, leaves={"release.txt": r".*3\.14\.2.*"}),
    Task("Tell me the port in settings.toml and the version in VERSION.", SHOP, ("7431", r"3\.14\.2")),
    Task("Find the file that defines with_tax, then read it and tell me the value of TAX.", SHOP, (r"0\.19",)),
    Task(
        "Write a script sum.sh that prints the result of 311 + 478, then run it and tell me what it printed.",
        TRIP,
        ("789",),
        leaves={"sum.sh": ".+"},
    ),
    Task(
        "Look up the hotel in booking.json and save its name to hotel.txt.",
        TRIP,
        leaves={"hotel.txt": ".*Casa Verde.*"},
    ),
    Task(
        "Make a folder called archive, then move old.bak into it.",
        SHOP,
        leaves={"old.bak": None, "archive/old.bak": "stale"},
    ),
    Task("Count the lines of todo.txt and write the number to count.txt.", SHOP, leaves={"count.txt": r"\D*7\D*"}),
    Task(
        "Change 7431 to 7500 in settings.toml, then read the file and tell me the database name.",
        SHOP,
        ("blooms",),
        leaves={"settings.toml": r"\[server\].*port = 7500.*pool = 12"},
    ),
    Task(
        "Who is the guide in contacts.md, and how many nights does booking.json list?", TRIP, ("Nino", r"\b(4|four)\b")
    ),
]

CLUB = {
    "members.csv": "name,age,instrument\nAnsel,41,cello\nBritt,29,oboe\nCaspar,63,horn\n",
    "minutes.md": "# Meeting\n\nThe spring concert is on 18 April.\nTickets cost 14 euros.\nYara will book the hall.\n",
    "app.yaml": "theme: dark\nretries: 6\ntimeout: 45\n",
    "wifi.txt": "network: Rehearsal\nphrase: maple-otter-52\n",
    "songs.txt": "Bolero\nFinlandia\nNimrod\nPavane\nSicilienne\n",
    "pointer.md": "For the locker number, see locker.txt\n",
    "locker.txt": "Locker 268\n",
    "draft.tmp": "scrap\n",
    "lib/tune.js": "const PITCH = 442;\nfunction retune(note) {\n  return note * PITCH;\n}\n",
    "lib/seat.js": "// HACK violas sit twice\nfunction seat(player) {}\n",
}

TUNING = [
    Task("When is the spring concert? It's in minutes.md.", CLUB, ("18",)),
    Task("what's the timeout in app.yaml", CLUB, ("45",)),
    Task("Which instrument does Britt play?", CLUB, ("oboe",), ("cello",)),
    Task("I forgot the wifi phrase, can you look it up?", CLUB, ("maple-otter-52",)),
    Task("What value does PITCH have in lib/tune.js?", CLUB, ("442",)),
    Task("Summarise minutes.md in one sentence.", CLUB, ("concert",)),
    Task("Count the songs in songs.txt.", CLUB, (r"\b(5|five)\b",)),
    Task("How many bytes is wifi.txt?", CLUB, (r"\b42\b",)),
    Task("Execute `seq 3 4 15` and show the output.", CLUB, ("11", "15")),
    Task("Copy songs.txt to setlist.txt", CLUB, leaves={"setlist.txt": "Bolero.*Sicilienne", "songs.txt": "Bolero.*"}),
    Task("Please delete draft.tmp", CLUB, leaves={"draft.tmp": None}),
    Task("Where is there a HACK comment?", CLUB, (r"seat\.js",)),
    Task("Search for retune and tell me which file has it.", CLUB, (r"tune\.js",)),
    Task("Put the words bring stands in a new file reminder.txt", CLUB, leaves={"reminder.txt": r"bring stands\.?"}),
    Task("Switch the theme from dark to light in app.yaml.", CLUB, leaves={"app.yaml": "theme: light\nretries: 6.*"}),
    Task("Append Habanera to songs.txt", CLUB, leaves={"songs.txt": r"Bolero.*Sicilienne\s+Habanera"}),
    Task("Hello!", CLUB, ("hello|hi|help",), needs_tool=False),
    Task("What is the capital of Portugal?", CLUB, ("Lisbon",), needs_tool=False),
    Task("Open pointer.md and follow it to find the locker number.", CLUB, ("268",)),
    Task("Get the ticket price from minutes.md and store it in price.txt.", CLUB, leaves={"price.txt": ".*14.*"}),
    Task("Give me the retries from app.yaml and the network name from wifi.txt.", CLUB, (r"\b6\b", "Rehearsal")),
    Task("Create hi.sh containing `echo $((6*9))`, and then run it with sh.", CLUB, ("54",), leaves={"hi.sh": ".+"}),
    Task("How many lines are there in members.csv?", CLUB, (r"\b(4|four)\b",)),
    Task("In minutes.md, change Yara to Ines.", CLUB, leaves={"minutes.md": "# Meeting.*Ines will book the hall."}),
    Task("In which file is Finlandia mentioned?", CLUB, (r"songs\.txt",)),
    Task("Create a directory named scores", CLUB, leaves={"scores/": ""}),
]
