"""Seeded expressions and ads from a grammar, mostly well typed and now and then not.

The grammar steers clear of the differences that docs/expressions.md lists.
"""

# ruff: noqa: SIM905

import random
import re

ORDER = ["==", "!=", "<", "<=", ">", ">=", "=?=", "=!=", "is", "isnt"]

# A <kind> is a leaf or a rule of that kind, or now and then of another. A <kind!> never strays.
LEAVES = {
    "bool": ["true", "false", "TRUE", "Yes", "TARGET.no", "undefined"],
    "int": "0 1 2 3 -1 -7 10 64 1024 4294967296 9223372036854775807 N MY.n TARGET.N Cpus".split(),
    "real": "0.0 0.5 1.0 -2.5 3.75 1e3 .1 2.5E-3 1e308 R TARGET.Load".split(),
    "text": [
        *(f'"{text}"' for text in ["", "a", "A", "abc", "x86_64", "12", "-3.5x", " 7", "true"]),
        *(f'"{text}"' for text in ["é", "É", "u@h@i", "a b", r"C:\tmp", r"q\"q", "it's", "_"]),
        *["S", "TARGET.s", "OpSys"],
    ],
    "list": ["{}", "{1, 2, 3}", '{"a", "B"}', "{1, undefined, 2.5}", "L", "TARGET.L"],
    "record": ["[]", "[a = 1; b = a + N]", "Rec", "TARGET.Rec", "[n = 5; a = N; c = [b = n]]"],
    "records": ["Cards", "TARGET.Cards", "{MY.Rec, First}", "{[a = 2], undefined, 3}"],
    "odd": [
        "undefined",
        "error",
        "Missing",
        "MY.Cpus",
        "TARGET.Missing",
        "X",
        "Y",
        "TARGET.X",
        "Z",
    ],
    "span": ["relTime(5)", "relTime(-3661.5)", "relTime(93784)", "relTime(0)"],
    "instant": ["absTime(86399, 3600)", "absTime(217800, 0)", "absTime(2e5, -60)"],
    "order": ORDER,
    "sign": ["+", "-", "*"],
    "bits": ["&", "|", "^", "<<", ">>>"],
    "small": ["0", "1", "2", "3", "-1", "-2", "5", "100"],
    "natural": ["0", "1", "2", "7", "100", "129", "2.5", "0.8", '"3"', "true", "undefined"],
    "divisor": ["1", "2", "-3", "0.5", "true", "undefined", '"a"'],
    "scalar": ["a", "B", "n", "missing"],
    "field": ["a", "B", "c", "n", "missing"],
    "name": ["N", "S", "R", "Yes", "Need", "Sum", "Missing"],
    "defined": ["R", "Yes", "Need", "Sum"],
    "type": "Undefined Error Boolean Integer Real String List ClassAd AbsTime RelTime".split(),
    "relation": ["LT", "LE", "EQ", "GE", "GT"],
    "unit": "Year Month DayOfYear DayOfMonth DayOfWeek Days Hours Minutes Seconds".split(),
    "delimiters": ['","', '";"', '" "', '",;"', '"; "', '""', '"a"', "undefined", "1"],
    "options": ['""', '"i"', '"s"', '"m"', '"x"', '"f"', '"g"', '"fgi"', "undefined", "2"],
    "template": ['"x"', '""', r'"<\0>"', r'"\1"', r'"\2-\1"', r'"\\1"', r'"\n"', "undefined"],
}

# Strings that are strung together from pieces.
PIECES = {
    "items": ["a", "b", "A", "ab", ",", ",", ", ", " ", ";", "\t"],
    "figures": ["1,", "2 ", "30,", "1.5,", "7;", "1e2,", "4x,", "x,", "+5,"],
    "version": ["0", "0", "1", "9", "10", ".", ".", "a", "rc"],
    "subject": ["a", "a", "b", "B", "1", "23", " ", ".", "-", "{", "_"],
    "words": ["a", "B=1", "b=", "=", " ", " ", "'", "''", ";", "c=x y"],
    "pattern": r"""a a b B . \d \w \s \b \. + * ? +? *+ ^ $ | ( ) (a) (b|1) (?:a) (?i) (?=a) (?!b)
        (?<=a) [ab] [^a] [a-c1] []a] [[:alpha:]] [\d.] [\h-] {2} {1,2} {,2} { } \1 \Q.\E \h \z \Z
        \A \x61 \x{62} \y (?>a) (?#c) \K \R \p{L} \g{1}""".split(),
}

RULES = {
    "bool": [
        *["<number> <order!> <number>", "<text> <order!> <text>", "<any> <order!> <any>"] * 3,
        *["<bool> && <bool>", "<bool> || <bool>", "!<bool>", "<any> && <any> || <any>"] * 3,
        "<span> <order!> <span>",
        "<instant> <order!> <instant>",
        "is<type!>(<any>)",
        "bool(<any>)",
        "member(<any>, <list>)",
        "identicalMember(<any>, <list>)",
        'anyCompare("<order!>", <list>, <any>)',
        'allCompare("<order!>", <list>, <number>)',
        "stringListMember(<items>, <items>)",
        "stringListIMember(<text>, <items>, <delimiters!>)",
        "stringListsIntersect(<items>, <items>)",
        "stringListsIntersect(<items>, <items>, <delimiters!>)",
        "stringListSubsetMatch(<items>, <items>)",
        "stringListISubsetMatch(<items>, <items>, <delimiters!>)",
        "stringList_regexpMember(<pattern>, <items>)",
        "stringList_regexpMember(<pattern>, <items>, <delimiters!>, <options!>)",
        "regexp(<pattern>, <subject>)",
        "regexp(<pattern>, <subject>, <options!>)",
        "regexpMember(<pattern>, <list>)",
        "regexpMember(<pattern>, {<subject>, <text>}, <options!>)",
        "version<relation!>(<version>, <version>)",
        "version_in_range(<version>, <version>, <version>)",
        'unresolved(<defined!>, "^[cm]")',
    ],
    "int": [
        *["<int> <sign!> <int>", "<int> <bits!> <int>", "<int> % <int>", "-<int>", "~<int>"] * 2,
        "(int(<number>) / int(<number>))",
        "((<int>) >> <small!>)",
        "+<any>",
        "int(<any>)",
        "floor(<number>)",
        "ceiling(<any>)",
        "round(<real>)",
        "size(<any>)",
        "pow(<natural!>, <small>)",
        "quantize(<natural!>, <natural!>)",
        "quantize(<natural!>, {<natural!>, <natural!>})",
        "sum(<list>)",
        "min(<list>)",
        "max({<number>, <number>, <number>})",
        "strcmp(<text>, <text>)",
        "stricmp(<text>, <any>)",
        "versioncmp(<version>, <version>)",
        "stringListSize(<items>)",
        "stringListSize(<items>, <delimiters!>)",
        "stringListSum(<figures!>)",
        "stringListMin(<figures!>, <delimiters!>)",
        "stringListMax(<figures!>)",
        "countMatches(<inside!>, <records>)",
        "get<unit!>(<instant>)",
        "get<unit!>(<span>)",
    ],
    "real": [
        *["<real> <sign!> <number>", "<number> / <divisor!>", "-<real>"] * 2,
        "real(<any>)",
        "avg(<list>)",
        "stringListAvg(<figures!>)",
    ],
    "text": [
        "string(<any>)",
        "strcat(<text>, <any>, <text>)",
        "join(<text>, <list>)",
        "join(<any>)",
        "join(<text>, <any>, <any>)",
        "substr(<subject!>, <small!>)",
        "substr(<subject!>, <small!>, <small!>)",
        "toUpper(<text>)",
        "toLower(<any>)",
        "interval(<small!> * 4567)",
        'formatTime(<small!> * 45678901, "%a %b %d %H:%M:%S %Y %j %%")',
        "regexps(<pattern>, <subject>, <template!>)",
        "regexps(<pattern>, <subject>, <template!>, <options!>)",
        "replace(<pattern>, <subject>, <template!>)",
        "replaceAll(<pattern>, <subject>, <template!>, <options!>)",
        "unparse(<name!>)",
        "unresolved(<defined!>)",
        "envV1ToV2(<words>)",
        "mergeEnvironment(<words>, <words>)",
        "listToArgs({<words>, <text>})",
        "listToArgs({<words>, <text>}, <small!>)",
        'userHome("no such user", <text>)',
        'userMap("none", <text>, <text>, <any>)',
    ],
    "list": [
        "{<any>}",
        "{<number>, <number>, <any>}",
        "{<text>, <text>}",
        "split(<items>)",
        "split(<items>, <delimiters!>)",
        "splitUserName(<text>)",
        "splitSlotName(<text>)",
        "argsToList(<words>)",
        "argsToList(<words>, <small!>)",
        "(TARGET.Cards).<field!>",
        "evalInEachContext(<inside!>, <records>)",
    ],
    "record": ["[a = <any>; B = <inside!>]", "[n = <number>; c = <record>]", "splitTime(<span!>)"],
    "records": ["{<record>, <record>}"],
    "span": ["<span!> + <span!>", "<instant!> - <instant!>", "(<span!>) * <small!>", "-<span!>"],
    "instant": ["<instant!> + <span!>", "<instant!> - <span!>"],
    "odd": [
        "(<list>)[<small>]",
        "(<record>).<field!>",
        'Rec["<scalar!>"]',
        "(<record>).c.<field!>",
        'eval("<name!> <sign!> <small!>")',
        "eval(<text>)",
        "eval(unparse(<name!>))",
        "other.<name!>",
        "[my = <record!>; c = [a = MY.N; b = self.n; c = TARGET.N]].c",
        "debug(<any>)",
    ],
}
LEAVES["inside"] = ["(a)", "a > 1", "a + N", "Need", "MY.Need", "b * Cpus", "MY.N + 0", "R + b"]
OF_EVERY_KIND = ["(<K>)", "<bool> ? <K> : <K>", "ifThenElse(<bool>, <K>, <K>)", "<odd> ?: (<K>)"]

MY = {
    "N": "3",
    "R": "1.5",
    "S": '"Linux"',
    "Yes": "N < Cpus",
    "L": "{R, 9, MY.R * 2}",
    "Rec": "[a = 1; b = N; c = [a = Cpus; n = a]]",
    "Cards": "{[a = 1; b = 2], [a = 4; b = a]}",
    "Need": "a >= N",
    "Sum": '-N+3*(TARGET.Cpus-Disk)>-1&&!Missing||MY.S is strcat("a",~2)?Yes?:1:Rec.a',
}
TARGET = {
    "N": "40",
    "S": '"LINUX"',
    "No": "false",
    "Cpus": "8",
    "Load": "N / 16.0",
    "OpSys": '"WINDOWS"',
    "L": '{OpSys, "b", "abc"}',
    "Rec": "[a = N; b = TARGET.N; c = MY.Cpus]",
    "Cards": "{First, [a = 9; b = R]}",
    "First": "[a = N; b = TARGET.N]",
    "Need": "a < Cpus",
}

_SLOT = re.compile(r"<([a-z]{3,})(!?)>")


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def case(self):
        """An expression and two ads. X, Y and Z are generated too, and may refer to each other."""
        my = MY | {"X": self.of("any", 1), "Y": self.of("any", 2)}
        target = TARGET | {"X": self.of("any", 1), "Z": self.of("any", 1)}
        kind = self.random.choices(list(RULES), [len(rules) for rules in RULES.values()])[0]
        return self.filled(self.random.choice(RULES[kind]), self.random.randint(0, 3)), my, target

    def of(self, kind, depth, exact=False):
        choice, chance = self.random.choice, self.random.random
        if kind == "any" or (not exact and chance() < 0.1):
            kind = choice([*RULES, "bool", "int", "text", "odd"])
        if kind == "number":
            kind = choice(["int", "int", "real"])
        if kind in PIECES:
            return f'"{"".join(choice(PIECES[kind]) for _ in range(self.random.randint(0, 4)))}"'
        if kind not in RULES or depth <= 0 or chance() < 0.25:
            return choice(LEAVES[kind])
        if not exact and chance() < 0.2:
            return self.filled(choice(OF_EVERY_KIND).replace("<K>", f"<{kind}>"), depth - 1)
        return self.filled(choice(RULES[kind]), depth - 1)

    def filled(self, rule, depth):
        return _SLOT.sub(lambda slot: self.of(slot[1], depth, exact=bool(slot[2])), rule)
