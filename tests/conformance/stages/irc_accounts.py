"""A real network with accounts: InspIRCd, and Anope as its services."""

from .base import Stage, run
from .irc_people import Person
from .plumbing import Machine, free_port, is_listening, wait_until

PASSWORD = "irc-password-012345"
MODULES = "cap ircv3 ircv3_accounttag ircv3_ctctags ircv3_msgid sasl services_account spanningtree hidechans"
MODULES += " ssl_gnutls starttls"
INSPIRCD = """
<server name="irc.test" description="test" network="Test">
<admin name="test" nick="test" email="test@irc.test">
<path datadir="{folder}" logdir="{folder}" runtimedir="{folder}">
<bind address="127.0.0.1" port="{clients}" type="clients">
<starttls provider="own">
<bind address="127.0.0.1" port="{servers}" type="servers">
<connect allow="*" resolvehostnames="no" useident="no" localmax="99" globalmax="99" commandrate="99000" threshold="99">
<sslprofile name="own" provider="gnutls" certfile="{folder}/cert.pem" keyfile="{folder}/key.pem" requestclientcert="no">
<dns server="127.0.0.1">
<link name="services.test" ipaddr="127.0.0.1" port="{servers}" allowmask="127.0.0.1" sendpass="link" recvpass="link">
<uline server="services.test">
<sasl target="services.test" requiressl="no">
"""
ANOPE = """
uplink {{ host = "127.0.0.1"; port = {servers}; password = "link"; }}
serverinfo {{ name = "services.test"; description = "test"; pid = "{folder}/anope.pid"; motd = "none"; }}
networkinfo {{ networkname = "Test"; nicklen = 31; userlen = 10; hostlen = 64; chanlen = 32; }}
options {{ casemap = "rfc1459"; seed = 1; readtimeout = 5s; warningtimeout = 4h; timeoutcheck = 3s; }}
service {{ nick = "NickServ"; user = "services"; host = "services.test"; gecos = "Accounts"; }}
module {{ name = "inspircd3"; }}
module {{ name = "enc_sha256"; }}
module {{ name = "m_sasl"; }}
module {{ name = "nickserv"; client = "NickServ"; forceemail = no; regdelay = 0; }}
module {{ name = "ns_register"; registration = "none"; }}
command {{ service = "NickServ"; name = "REGISTER"; command = "nickserv/register"; }}
"""


class IrcAccounts(Stage):
    def __init__(self):
        super().__init__()
        self.machine, self.port = Machine(), free_port()
        self.machine.certify()
        places = {"folder": self.machine.folder, "clients": self.port, "servers": free_port()}
        modules = "".join(f'<module name="{name}">\n' for name in MODULES.split())
        settings = self.machine.write("inspircd.conf", modules + INSPIRCD.format(**places))
        arguments = ["--config", settings, "--nofork", "--nopid", "--runasroot"]
        self.machine.start("HABITUS_TEST_INSPIRCD", arguments, lambda: is_listening(places["servers"]))
        self.heard, self.people = [], {}
        self.arrive("bot")
        self.machine.write("services.conf", ANOPE.format(**places))
        folders = [f"--{kind}dir={self.machine.folder}" for kind in ("conf", "db", "log")]
        arguments = ["--nofork", "--modulesdir=/usr/lib/anope", *folders]
        self.machine.start("HABITUS_TEST_ANOPE", arguments, lambda: self.is_online("NickServ", "bot"))
        self.register("bot")
        self.command("bot", "NICK keeper")
        self.arrive("owner")
        self.register("owner")

    def close(self):
        self.machine.close()

    def config(self):
        return {"platform": "irc", "host": f"127.0.0.1:{self.port}", "tls": "off", "user": "bot", "owner": "Owner"}

    def env(self):
        return {"IRC_PASSWORD": PASSWORD}

    def secured(self, tls):
        return {"config": {"tls": tls}, "authority": str(self.machine.folder / "ca.pem")}

    def arrive(self, name):
        self.people[name] = Person(self.port, name, self.heard)

    def command(self, who, line):
        self.people[who].command(line)

    def register(self, who):
        self.command(who, f"PRIVMSG NickServ :REGISTER {PASSWORD} {who}@irc.test")
        wait_until(f"{who} is logged in", lambda: any(" 900 " in line for line in self.people[who].lines))

    def is_online(self, nick, asker, reply="311"):
        self.people[asker].lines.clear()
        self.command(asker, f"WHOIS {nick}")
        return any(f" {reply} " in line for line in self.people[asker].lines)

    def connected(self):
        """Only once the bot is logged in to its account."""
        return self.is_online("bot", "owner", reply="330")

    def heard_by(self, name):
        return [text for who, text in self.heard if who == name]

    def messages(self):
        return [text for _, text in self.heard]

    def say(self, text, stranger=False):
        self.command("stranger" if stranger else "owner", f"PRIVMSG bot :{text}")


run(IrcAccounts)
