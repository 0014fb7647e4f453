"""The Hetzner Cloud API. A server is a folder and a real sshd, which boots from the keys and the user data sent."""

import ipaddress
import itertools
import re
import subprocess
from contextlib import suppress
from pathlib import Path

import yaml
from harness import procs
from harness.mock import Mock, Refusal, Reply, route
from harness.openapi import load_spec
from harness.sshd import Sshd, make_key

TOKEN = "hetzner-token-0123456789"
TIME = "2026-01-01T00:00:00Z"
PAGE_SIZE = 3  # Hetzner's own cap is 50
LABEL = re.compile(r"([a-zA-Z0-9]([\w.-]{0,61}[a-zA-Z0-9])?)?")
PROTECTION = {"delete": False, "rebuild": False}
LOCATION = {"id": 2, "name": "nbg1", "city": "Nuremberg", "country": "DE", "description": "Nuremberg DC Park 1"}
LOCATION |= {"latitude": 49.4, "longitude": 11.0, "network_zone": "eu-central"}
DATACENTER = {"id": 2, "name": "nbg1-dc3", "description": "", "location": LOCATION}
DATACENTER |= {"server_types": {"available": [], "available_for_migration": [], "supported": []}}


def server_type(number, name, architecture):
    return {
        **{"id": number, "name": name, "description": name, "architecture": architecture},
        **{"cores": 2, "memory": 4, "disk": 40, "cpu_type": "shared", "storage_type": "local"},
        **{"deprecated": False, "locations": [], "prices": []},
    }


def image(number, name, architecture, **rest):
    return {
        **{"id": number, "name": name, "description": name, "architecture": architecture, "labels": {}},
        **{"type": "system", "status": "available", "os_flavor": "debian", "created": TIME, "disk_size": 5},
        **dict.fromkeys(["bound_to", "created_from", "deleted", "deprecated", "image_size", "os_version"]),
        **{"protection": {"delete": False}, **rest},
    }


def refusal(status, code, message=None):
    return Refusal(status, f"{code}: {message or code.replace('_', ' ')}")


def selects(selector, labels):
    terms = [term.partition("=") for term in selector.split(",") if term]
    return all(key in labels and (not equals or labels[key] == value) for key, equals, value in terms)


class Hetzner(Mock):
    """Every sshd listens at the mock's port, on an address of its own: put `tools` first on abx's PATH.

    failing_actions maps an action's command to an error code. boot is "well", "never" or "with another host key".
    """

    def __init__(self, folder, env=None):
        super().__init__(load_spec("hetzner/hcloud.json"))
        self.folder, self.env, self.tools = folder, env, folder / "tools"
        self.port = self.server.server_address[1]
        self.numbers = itertools.count(100)
        self.actions, self.machines, self.failing_actions, self.boot = {}, {}, {}, "well"
        self.native, foreign = ("arm", "x86") if subprocess.getoutput("uname -m") == "aarch64" else ("x86", "arm")
        self.items = {"servers": {}, "firewalls": {}, "ssh_keys": {}}
        self.items["server_types"] = {1: server_type(1, "cx23", self.native), 2: server_type(2, "foreign", foreign)}
        self.items["images"] = {1: image(1, "debian-12", foreign), 2: image(2, "debian-12", self.native)}
        self.items["images"][3] = image(3, "fedora-42", self.native)
        self.tools.mkdir(parents=True)
        (self.tools / "ssh").write_text(f'#!/bin/sh\nexec /usr/bin/ssh -p {self.port} "$@"\n')
        (self.tools / "ssh").chmod(0o755)

    def __exit__(self, *details):
        for number in list(self.machines):
            self.power_off(number)
        super().__exit__(*details)

    def billed(self):
        """The names of what exists, by kind."""
        with self.lock:
            kinds = {kind: self.items[kind].values() for kind in ("servers", "firewalls", "ssh_keys")}
            return {kind: [item["name"] for item in items] for kind, items in kinds.items() if items}

    def snapshots(self):
        return [item for item in self.items["images"].values() if item["type"] == "snapshot"]

    def error(self, refused):
        code, _, message = refused.message.partition(": ")
        return Reply(refused.status, {"error": {"code": code, "message": message or code, "details": None}})

    def dispatch(self, request):
        if request.headers["Authorization"] != f"Bearer {TOKEN}":
            raise refusal(401, "unauthorized", "unable to authenticate")
        with self.lock:
            return super().dispatch(request)

    def find(self, kind, number_or_name):
        for item in self.items[kind].values():
            if str(number_or_name) in (str(item["id"]), item["name"]):
                return item
        raise refusal(404, "not_found", f"{kind} {number_or_name} not found")

    def checked_labels(self, body):
        labels = body.get("labels", {})
        assert all(key and LABEL.fullmatch(key) and LABEL.fullmatch(value) for key, value in labels.items()), labels
        return labels

    def add(self, kind, body, **rest):
        if body["name"] in self.billed().get(kind, []):
            raise refusal(409, "uniqueness_error")
        item = {"id": next(self.numbers), "name": body["name"], "labels": self.checked_labels(body), "created": TIME}
        self.items[kind][item["id"]] = item = item | rest
        return item

    def start(self, command, effect=None):
        """An action runs until it is asked about."""
        action = {"id": next(self.numbers), "command": command, "status": "running", "progress": 0, "resources": []}
        action |= {"started": TIME, "finished": None, "error": None}
        self.actions[action["id"]] = action, effect
        return dict(action)

    @route("GET", "/actions/{number}")
    def get_action(self, _, number):
        action, effect = self.actions[int(number)]
        if code := self.failing_actions.get(action["command"]):
            action |= {"status": "error", "error": {"code": code, "message": code.replace("_", " ")}}
        elif action["status"] == "running":
            action |= {"status": "success", "progress": 100, "finished": TIME}
            if effect:
                effect()
        return {"action": action}

    @route("GET", "/{kind}")
    def list_items(self, request, kind):
        query, page = request.query, int(request.query.get("page", 1))
        found = [
            item
            for item in self.items[kind].values()
            if selects(query.get("label_selector", ""), item.get("labels", {}))
            and all(item[key] == query[key] for key in ("name", "architecture") if key in query)
        ]
        last = max(1, -(-len(found) // PAGE_SIZE))
        pages = {"page": page, "per_page": PAGE_SIZE, "previous_page": page - 1 or None, "last_page": last}
        pages |= {"next_page": page + 1 if page < last else None, "total_entries": len(found)}
        return {kind: found[(page - 1) * PAGE_SIZE : page * PAGE_SIZE], "meta": {"pagination": pages}}

    @route("POST", "/ssh_keys")
    def add_key(self, request):
        assert re.fullmatch(r"ssh-ed25519 \S+( \S+)?", request.json["public_key"])
        key = self.add("ssh_keys", request.json, public_key=request.json["public_key"], fingerprint="00:00")
        return Reply(201, {"ssh_key": key})

    @route("POST", "/firewalls")
    def add_firewall(self, request):
        assert all("/" in source for rule in request.json["rules"] for source in rule["source_ips"])
        rules = [rule | {"destination_ips": []} for rule in request.json["rules"]]
        return Reply(201, {"firewall": self.add("firewalls", request.json, rules=rules, applied_to=[]), "actions": []})

    @route("POST", "/servers")
    def add_server(self, request):
        body = request.json
        kind, source = self.find("server_types", body["server_type"]), self.find("images", body["image"])
        keys = [self.find("ssh_keys", name)["public_key"] for name in body["ssh_keys"]]
        (firewall,) = (self.find("firewalls", entry["firewall"]) for entry in body["firewalls"])
        if body["location"] != LOCATION["name"]:
            raise refusal(422, "invalid_input", "invalid input in field 'location'")
        assert (kind["architecture"], "available") == (source["architecture"], source["status"])
        assert body["user_data"].startswith("#cloud-config\n")
        assert len(body["user_data"]) <= 32768
        sshd = Sshd(self.folder / body["name"], "root", self.port, self.env)
        ipv4 = {"ip": sshd.address, "blocked": False, "dns_ptr": "server.test"}
        server = self.add(
            "servers",
            body,
            **{"status": "initializing", "server_type": kind, "image": source, "locked": False},
            **{"location": LOCATION, "datacenter": DATACENTER, "protection": dict(PROTECTION), "private_net": []},
            **{"public_net": {"ipv4": ipv4, "ipv6": None, "floating_ips": []}, "primary_disk_size": 40},
            **dict.fromkeys(["backup_window", "iso", "included_traffic", "ingoing_traffic", "outgoing_traffic"]),
            rescue_enabled=False,
        )
        self.machines[server["id"]] = sshd
        firewall["applied_to"].append({"type": "server", "server": {"id": server["id"]}})
        config = yaml.safe_load(body["user_data"])
        actions = {
            "action": self.start("create_server"),
            "next_actions": [self.start("start_server", lambda: self.power_on(server, firewall, keys, config))],
        }
        return Reply(201, {"server": server, "root_password": None, **actions})

    def power_on(self, server, firewall, keys, config):
        server["status"] = "running"
        sshd = self.machines[server["id"]]
        if server["image"]["type"] == "snapshot":
            subprocess.run(["cp", "-aT", self.folder / f"image-{server['image']['id']}", sshd.home], check=True)
        sshd.authorized_keys.write_text("\n".join(keys))
        if self.boot == "with another host key":
            make_key(sshd.host_key)
        else:
            sshd.host_key.write_text(config["ssh_keys"]["ed25519_private"])
        sshd.add_tool("cloud-init", f'echo "$* for {" ".join(config.get("packages", []))}" >>~/cloud-init.log')
        sshd.add_tool("sync", "echo >>~/synced")  # the real one would flush the disks of the whole test machine
        sources = [source for rule in firewall["rules"] if rule["port"] == "22" for source in rule["source_ips"]]
        if self.boot != "never" and any(ipaddress.ip_address("127.0.0.1") in ipaddress.ip_network(s) for s in sources):
            sshd.start()

    def power_off(self, number):
        sshd = self.machines[number]
        sshd.stop()
        for pid in procs.all_pids():
            with suppress(OSError):
                if Path(f"/proc/{pid}/exe").readlink().is_relative_to(sshd.home):
                    procs.kill(pid)

    @route("PUT", "/servers/{number}")
    def change_server(self, request, number):
        server = self.find("servers", number)
        server["labels"] = self.checked_labels(request.json)
        return {"server": server}

    @route("DELETE", "/servers/{number}")
    def delete_server(self, _, number):
        if self.find("servers", number)["protection"]["delete"]:
            raise refusal(423, "protected", "server is protected")
        self.remove_server(int(number))
        return {"action": self.start("delete_server")}

    def remove_server(self, number):
        del self.items["servers"][number]
        self.power_off(number)
        del self.machines[number]

    @route("DELETE", "/firewalls/{number}")
    def delete_firewall(self, _, number):
        firewall = self.find("firewalls", number)
        if applied := firewall["applied_to"]:
            # It stays attached for a while after its server has gone.
            firewall["applied_to"] = [entry for entry in applied if entry["server"]["id"] in self.items["servers"]]
            raise refusal(422, "resource_in_use", "firewall is still in use")
        del self.items["firewalls"][firewall["id"]]
        return Reply(204)

    @route("DELETE", "/ssh_keys/{number}")
    @route("DELETE", "/images/{number}")
    def delete_item(self, request, number):
        kind = request.path.split("/")[1]
        del self.items[kind][self.find(kind, number)["id"]]
        return Reply(204)

    @route("POST", "/servers/{number}/actions/create_image")
    def create_image(self, request, number):
        body, home = request.json, self.machines[self.find("servers", number)["id"]].home
        assert (home / "synced").exists(), "the disk of a running server was copied without a sync"
        (home / "synced").unlink()
        made = image(next(self.numbers), None, self.native, type=body["type"], description=body["description"])
        made |= {"labels": self.checked_labels(body), "status": "creating"}
        self.items["images"][made["id"]] = made
        # Its sandboxes are running, so their files may come and go meanwhile.
        subprocess.run(["cp", "-aT", home, self.folder / f"image-{made['id']}"], check=False)
        action = self.start("create_image", lambda: made.update(status="available", image_size=0.5))
        return Reply(201, {"image": made, "action": action})
