"""Checks what ckpt sends to the fake trackers against the services' npm_package_text schemas.

The requests come from the logs in $CKPT_TRACKER_LOG, or else from a run of the Rust tests.
"""

import json
import os
import re
import subprocess
import tarfile
from functools import cache
from pathlib import Path
from urllib.parse import parse_qsl

import graphql
import jsonschema
import pytest
from conftest import TOOLS


class Rejected(Exception):
    pass


def raise_if_any(problems):
    if problems := [getattr(problem, "message", problem) for problem in problems]:
        raise Rejected("\n".join(problems))


def npm_package_text(package, version, pattern):
    """Reads the matching files of an npm package that is too big to install with dependencies."""
    packed = TOOLS / f"{package.lstrip('@').replace('/', '-')}-{version}.tgz"
    if not packed.exists():
        subprocess.run(["npm", "pack", "--silent", f"{package}@{version}"], cwd=TOOLS, check=True)
    with tarfile.open(packed) as tar:
        found = (tar.extractfile(file) for file in tar if re.fullmatch(pattern, file.name))
        return "".join(file.read().decode() for file in found)


def route(line, templates):
    """Returns the matching "METHOD /path/{name}" template, and the path and query parameters."""
    start, _, query = line.partition("?")
    for template in sorted(templates, key=lambda template: template.count("{")):
        if found := re.fullmatch(re.sub(r"\{\w+\}", "([^/]+)", template), start):
            path = zip(re.findall(r"\{(\w+)\}", template), found.groups(), strict=True)
            return template, typed(path), typed(parse_qsl(query, keep_blank_values=True))
    raise Rejected(f"no operation for {start}")


def typed(pairs):
    return {name: int(value) if value.isdigit() else value for name, value in pairs}


@cache
def github_api():
    path = "package/generated/api.github.com.json"
    return json.loads(npm_package_text("@octokit/openapi", "24.0.0", path))


def check_github(line, body):
    """Checks a request against GitHub's OpenAPI description. Unknown names are errors."""
    components = github_api()["components"]
    operations = {
        f"{method.upper()} {path}": operation
        for path, methods in github_api()["paths"].items()
        for method, operation in methods.items()
    }
    template, path, query = route(line, operations)
    operation = operations[template]
    parameters = {"path": {}, "query": {}}
    for parameter in operation["parameters"]:
        if "$ref" in parameter:
            parameter = components["parameters"][parameter["$ref"].split("/")[-1]]
        parameters[parameter["in"]][parameter["name"]] = parameter["schema"]
    content = operation.get("requestBody", {}).get("content")
    for value, schema in [
        (path, {"properties": parameters["path"]}),
        (query, {"properties": parameters["query"]}),
        (body, content["application/json"]["schema"] if content else {"type": "null"}),
    ]:
        closed = {**schema, "additionalProperties": False, "components": components}
        checker = jsonschema.Draft4Validator(closed, format_checker=jsonschema.FormatChecker())
        raise_if_any(checker.iter_errors(value))
    return operation["operationId"]


JIRA = {
    "GET /rest/api/3/myself": "getCurrentUser",
    "POST /rest/api/3/search/jql": "searchAndReconsileIssuesUsingJqlPost",
    "POST /rest/api/3/issue": "createIssue",
    "GET /rest/api/3/issue/{issueIdOrKey}": "getIssue",
    "GET /rest/api/3/issue/{issueIdOrKey}/comment": "getComments",
    "POST /rest/api/3/issue/{issueIdOrKey}/comment": "addComment",
    "GET /rest/api/3/issue/{issueIdOrKey}/transitions": "getTransitions",
    "POST /rest/api/3/issue/{issueIdOrKey}/transitions": "doTransition",
}
# Prints what jira.js would send, without the names that its schemas do not know.
JIRA_JS = """
import { z } from "zod";
import { createCloudClient } from "jira.js/cloud";
import * as schemas from "./node_modules/jira.js/dist/cloud/parameters/index.js";
const [name, given] = JSON.parse(process.argv[1]);
const schema = schemas[`${name[0].toUpperCase()}${name.slice(1)}Schema`];
const known = (type, value) => {
  const shape = (type instanceof z.ZodOptional ? type.unwrap() : type).shape;
  const names = shape && Object.keys(value).filter((key) => key in shape);
  return names ? Object.fromEntries(names.map((k) => [k, known(shape[k], value[k])])) : value;
};
const client = createCloudClient({ sendRequest: async ({ schema, ...request }) => request });
const { data, error } = schema.safeParse(given);
const call = Object.values(client).find((group) => group[name])[name];
console.log(JSON.stringify(error ? { error: error.message } : await call(known(schema, data))));
"""


@cache
def adf():
    schema = npm_package_text("@atlaskit/adf-schema", "57.7.22", "package/json-schema/v1/full.json")
    return jsonschema.Draft4Validator(json.loads(schema))


def check_jira(line, body):
    """Checks documents against Atlassian's schema, and the rest against jira.js, a third party's
    generated client. It must accept the same parameters and build the same request from them."""
    template, path, query = route(line, JIRA)
    name = JIRA[template]
    body = body or {}
    if name == "createIssue":
        raise_if_any(adf().iter_errors(body["fields"]["description"]))
    if name == "addComment":
        raise_if_any(adf().iter_errors(body["body"]))
    if "fields" in query:
        query["fields"] = query["fields"].split(",")
    node = ["node", "--input-type=module", "-e", JIRA_JS, json.dumps([name, path | query | body])]
    made = json.loads(subprocess.check_output(node, cwd=TOOLS / "npm"))
    if "error" in made:
        raise Rejected(made["error"])
    ours = [line.partition("?")[0], query, body]
    theirs = [f"{made['method']} {made['url']}", made.get("searchParams", {}), made.get("body", {})]
    if ours != theirs:
        raise Rejected(f"jira.js sends {theirs}, not {ours}")
    return name


@cache
def linear_schema():
    """Rebuilds Linear's GraphQL schema from the TypeScript types in its SDK, which omits it."""
    source = npm_package_text("@linear/sdk", "104.2.0", r"package/dist/index-.*\.d\.mts")
    source = re.sub(r"(?s)/\*\*.*?\*/", "", source)
    types = dict(re.findall(r"(?ms)^type (\w+) = (?:\w+ & )*\{$(.*?)^\}", source))
    for interface in re.findall(r"(?m)(\w+) & (?=(?:\w+ & )*\{$)", source):
        types.pop(interface, None)
    enums = dict(re.findall(r"(?ms)^declare enum (\w+) \{(.*?)^\}", source))
    todo = {"Query", "Mutation"}
    done = set(graphql.specified_scalar_types)
    schema = []

    def kind(text):
        if wrapped := re.fullmatch(r"(\w+)<(.*)>", text):
            inner = kind(wrapped[2])
            return f"[{inner}]!" if wrapped[1] == "Array" else inner.removesuffix("!")
        name = re.sub(r'Scalars\["(\w+)"\]', r"\1", text)
        todo.add(name)
        return name + "!"

    def fields(owner):
        for name, optional, text in re.findall(r"(?m)^  (?!__)(\w+)(\??): (.*);", types[owner]):
            takes = f"{owner}{name[0].upper()}{name[1:]}Args"
            arguments = f"({' '.join(fields(takes))})" if takes in types else ""
            yield f"{name}{arguments}: {kind(text).removesuffix('!' if optional else '')}"

    while todo - done:
        done.add(name := min(todo - done))
        if name in enums:
            values = " ".join(re.findall(r'"(\w+)"', enums[name]))
            schema.append(f"enum {name} {{{values}}}")
        elif name in types:
            keyword = "type" if "__typename" in types[name] else "input"
            schema.append(f"{keyword} {name} {{{' '.join(fields(name))}}}")
        else:  # Unions and interfaces too, which ckpt does not ask for.
            schema.append(f"scalar {name}")
    return graphql.build_schema("\n".join(schema))


def check_linear(line, body):
    if line != "POST /":
        raise Rejected(f"no operation for {line}")
    document = graphql.parse(body["query"])
    raise_if_any(graphql.validate(linear_schema(), document))
    (operation,) = document.definitions
    declared = operation.variable_definitions or ()
    values = graphql.get_variable_values(linear_schema(), declared, body["variables"])
    raise_if_any(values if isinstance(values, list) else [])
    return operation.name.value


CHECK = {"github": check_github, "jira": check_jira, "linear": check_linear}
OPERATIONS = {
    "github": {
        f"issues/{name}"
        for name in ("list-for-repo", "create", "update", "list-comments", "create-comment")
    },
    "jira": set(JIRA.values()),
    "linear": {"Open", "Team", "States", "Labels", "FindIssue", "FindComment"}
    | {"NewLabel", "NewIssue", "NewComment", "Close"},
}


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    if given := os.environ.get("CKPT_TRACKER_LOG"):
        return Path(given)
    made = tmp_path_factory.mktemp("tracker-log")
    subprocess.run(
        ["cargo", "test", "--quiet", "--workspace", "--test", "e2e", "--", "trackers::"],
        cwd=Path(__file__).parents[2],
        env={**os.environ, "CKPT_TRACKER_LOG": str(made)},
        check=True,
    )
    return made


@pytest.mark.parametrize("service", CHECK)
def test_every_request_matches_the_schema(logs, service):
    sent = [one for log in logs.glob(f"{service}-*.json") for one in json.loads(log.read_text())]
    distinct = {json.dumps(request): request for request in sent}.values()
    assert {CHECK[service](one["line"], one["body"]) for one in distinct} == OPERATIONS[service]


def ask(query, **variables):
    return "linear", "POST /", {"query": query, "variables": variables}


ISSUES, ISSUE = "/repos/o/r/issues", "/rest/api/3/issue/CK-1"
EMPTY_LIST = {"type": "doc", "version": 1, "content": [{"type": "bulletList", "content": []}]}
NEW_ISSUE = "mutation M($input: IssueCreateInput!) { issueCreate(input: $input) { success } }"
WRONG = {
    "no operation": ("github", f"PUT {ISSUES}", None),
    "'opened' is not one of": ("github", f"GET {ISSUES}?state=opened", None),
    "not a 'date-time'": ("github", f"GET {ISSUES}?since=2026-01-01", None),
    "'perPage' was unexpected": ("github", f"GET {ISSUES}?perPage=1", None),
    "'title' is a required": ("github", f"POST {ISSUES}", {"body": "x"}),
    "'done' is not one of": ("github", f"PATCH {ISSUES}/1", {"state_reason": "done"}),
    "bulletList": ("jira", f"POST {ISSUE}/comment", {"body": EMPTY_LIST}),
    "not .*'start'": ("jira", f"GET {ISSUE}/comment?start=0", None),
    "not .*'key'": ("jira", f"POST {ISSUE}/transitions", {"transition": {"key": "1"}}),
    "expected string": ("jira", f"POST {ISSUE}/transitions", {"transition": {"id": 1}}),
    "field 'summary'": ask("{ issues { nodes { summary } } }"),
    "argument 'limit'": ask("{ issues(limit: 1) { nodes { id } } }"),
    "'equals'": ask('{ teams(filter: {key: {equals: "CK"}}) { nodes { id } } }'),
    "expecting type 'String!'": ask("query Q($id: ID!) { issue(id: $id) { id } }", id="1"),
    "'teamId'": ask(NEW_ISSUE, input={"title": "x"}),
}


@pytest.mark.parametrize("expected_error", WRONG)
def test_a_wrong_request_is_rejected(expected_error):
    service, line, body = WRONG[expected_error]
    with pytest.raises(Rejected, match=expected_error):
        CHECK[service](line, body)
