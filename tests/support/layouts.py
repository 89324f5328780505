"""Files in the shapes that publishers use. Each has drink > coffee > latte, and drink > tea."""

import json

from tests.support.samples import build_workbook

_ROWS = [("drink", None), ("coffee", "drink"), ("latte", "coffee"), ("tea", "drink")]
_PATHS = [["drink"], ["drink", "coffee"], ["drink", "coffee", "latte"], ["drink", "tea"]]
_URI = "http://example.org/c/"

LAYOUTS = {
    # A column's role follows from its values.
    "unknown-parent.csv": "id,name,sort order,belongs\n7,drink,7,\n3,coffee,7,7\n9,latte,7,3\n"
    "4,tea,3,7\n",
    "foreign-headings.csv": "Nr;Wort;Oben\n10;drink;\n20;coffee;10\n30;latte;20\n40;tea;10\n",
    "codes-with-parent.csv": "code,label,oben\n1,drink,\n2,coffee,1\n11,latte,2\n12,tea,1\n",
    "unknown-id.csv": "no.,label,parents\n1,drink,\n2,coffee,1\n3,latte,2\n4,tea,1\n",
    "slug-reference.csv": "id,slug,name,parent\n1,dr,drink,\n2,co,coffee,dr\n3,la,latte,co\n"
    "4,te,tea,dr\n",
    "parent-and-root.csv": "id,name,top,up\na1,drink,a1,\nb2,coffee,a1,a1\nc3,latte,a1,b2\n"
    "d4,tea,a1,a1\n",
    "unknown-children.csv": "id,name,parts\n1,drink,2|4\n2,coffee,3\n3,latte,\n4,tea,\n",
    "headerless.csv": "3,drink,0\n31,coffee,3\n52,latte,31\n34,tea,3\n",
    "headerless-parent-first.tsv": "NULL\t5\tdrink\n5\t8\tcoffee\n8\t2\tlatte\n5\t9\ttea\n",
    "headerless.xlsx": build_workbook(
        (5, None, "drink"), (8, 5, "coffee"), (2, 8, "latte"), (9, 5, "tea")
    ),
    "headerless-pipes.txt": "5|5|drink\n8|5|coffee\n2|8|latte\n9|5|tea\n",
    "dump.dmp": "".join(
        f"{id}\t|\t{parent}\t|\t{name}\t|\n"
        for id, parent, name in [(1, 1, "drink"), (3, 1, "coffee"), (21, 3, "latte"), (7, 1, "tea")]
    ),
    "template.tsv": "Ontology ID\tText\tSuperclass\tPart\n"
    "ID\tA rdfs:label\tSC % SPLIT=|\tSC 'part of' some %\n"
    "D:1\tdrink\t\t\nD:2\tcoffee\t'drink'\t\nD:3\tlatte\tD:2\tD:4\nD:4\ttea\tdrink\t\n",
    "locales.csv": "code;parent;name (de);name (en)\nd;;Trank;drink\nc;d;Kaffee;coffee\n"
    "l;c;Milch;latte\nt;d;Tee;tea\n",
    "suffixes.csv": "id,parent_id,title_fr,title_en,description\n1,,boisson,drink,\n"
    "2,1,café,coffee,\n3,2,crème,latte,\n4,1,thé,tea,\n",
    "single-quotes.csv": "'id';'parent';'name'\n'1';'';'drink'\n'2';'1';'coffee'\n"
    "'3';'2';'latte'\n'4';'1';'tea'\n",
    "sql-quotes.csv": "1,NULL,'drink'\n2,1,'coffee'\n7,2,'latte'\n4,1,'tea'\n",
    "languages.csv": "id,parent,de,English\n1,,Trank,drink\n2,1,Kaffee,coffee\n3,2,Milch,latte\n"
    "4,1,Tee,tea\n",
    "positions.csv": "1,0,drink,1\n5,1,coffee,1\n7,5,latte,1\n9,1,tea,2\n",
    "type-row.csv": "id,name,parent\n(code),string,int\n1,drink,\n2,coffee,1\n3,latte,2\n4,tea,1\n",
    "help-row.csv": "id,name,parent\nIts number,Its name,Its parent\n1,drink,\n2,coffee,1\n"
    "3,latte,2\n4,tea,1\n",
    "table.md": "| Id | Name | Parent |\n|---|:--|---|\n| 1 | drink | |\n| 2 | coffee | 1 |\n"
    "| 3 | latte | 2 |\n| 4 | tea | 1 |\n",
    "letter-codes.csv": "CodeValue,CodeName,CodeParent\nD,drink,\nDC,coffee,D\nDCL,latte,DC\n"
    "DT,tea,D\n",
    "edge-list.csv": "parent id,parent name,child id,child name\n1,drink,2,coffee\n"
    "2,coffee,3,latte\n1,drink,4,tea\n",
    "query-result.csv": "item,itemLabel,superclass,superclassLabel\nQ2,coffee,Q1,drink\n"
    "Q3,latte,Q2,coffee\nQ4,tea,Q1,drink\n",
    "lower-case-aliases.json": json.dumps(
        [{"alias": n.upper(), "title": n, "parents": [p.upper()] if p else []} for n, p in _ROWS]
    ),
    # Tiers.
    "ids-by-level.csv": "QCode,Level1/Code,Level2/Code,Level3/Code,Name\nm:70,m:70,,,drink\n"
    "m:21,,m:21,,coffee\nm:35,,,m:35,latte\nm:48,,m:48,,tea\n",
    "codes-by-level.csv": "Major,Minor,Detailed,\n1,,,drink\n,11,,coffee\n,,111,latte\n,12,,tea\n",
    "ids-per-tier.csv": "L1 id,L1 name,L2 id,L2 name,L3 id,L3 name\n1,drink,1,coffee,1,latte\n"
    "1,drink,2,tea,,\n",
    # Lists and outlines.
    "named-chapter.txt": "Chapter I: drink\n01 coffee\n01.1 latte\n02 tea\n",
    "foreign-heading.txt": "Warengruppe\ndrink > coffee\ndrink > coffee > latte\ndrink > tea\n",
    "leading-dashes.txt": "drink\n-coffee\n--latte\n-tea\n",
    "tree-command.txt": ".\n└── drink\n    ├── coffee\n    │   └── latte\n    └── tea\n",
    "readme.md": "---\ntitle: Menu\n---\n\n## Contents\n\n- [drink](#drink)\n\n"
    "## drink [![Badge](b.svg)](b)\n\nWhat we serve\nin the bar:\n\n```sh\n# order\nls\n```\n\n"
    "- coffee <!-- hot -->\n  - latte\n- t&#101;a\n\n## License\n\n- CC0\n",
    # Records.
    "key-per-level.json": '[{"name": "drink", "groups": [{"name": "coffee", "kinds": '
    '[{"name": "latte"}], "attributes": [{"name": "size"}]}, {"name": "tea"}]}]',
    "flat-codes.json": '[{"code": "1", "title": "drink"}, {"code": "11", "title": "coffee"}, '
    '{"code": "111", "title": "latte"}, {"code": "12", "title": "tea"}]',
    "wrapped-names.yaml": "version: 2\ncategories:\n  drink:\n    coffee: [latte]\n    tea: []\n",
    "feed.xml": '<feed><shop><name>Bar</name><categories><category id="1">drink</category>'
    '<category id="2" parentId="1">coffee</category><category id="3" parentId="2">latte</category>'
    '<category id="4" parentId="1">tea</category></categories>'
    '<offer id="9"><name>cup</name></offer></shop></feed>',
    "tei.xml": '<decl><taxonomy xml:id="menu"><desc>The menu.</desc><category xml:id="d">'
    '<catDesc>drink</catDesc><category xml:id="c"><catDesc>coffee</catDesc><category xml:id="l">'
    '<catDesc>latte</catDesc></category></category><category xml:id="t"><catDesc>tea</catDesc>'
    "</category></category></taxonomy></decl>",
    "members.xml": "<all><category>drink<category>coffee<category>latte<item>B01</item>"
    "<item>B02</item></category></category><category>tea</category></category></all>",
    "foreign-ranks.xml": '<bio><famille id="1" nom="drink" description="All of them">'
    '<genre id="2" nom="coffee" description="From beans"><espece id="3" nom="latte" '
    'description="With milk"/></genre><genre id="4" nom="tea" description="From leaves"/>'
    "</famille></bio>",
    "tabular-list.xml": "<list><chapter><name>1</name><desc>drink</desc><sectionIndex>"
    '<sectionRef id="A00">coffee</sectionRef></sectionIndex><diag><name>A00</name>'
    "<desc>coffee</desc><diag><name>A00.1</name><desc>latte</desc></diag></diag>"
    "<diag><name>A01</name><desc>tea</desc></diag></chapter></list>",
    "short-header.csv": "Tier 1,Tier 2\ndrink\ndrink,coffee\ndrink,coffee,latte\ndrink,tea\n",
    "leaves-first.csv": "Species,Genus,Family\nlatte,coffee,drink\n,tea,drink\n",
    "titled.csv": "sep=,\nMenu\n3,drink,0\n31,coffee,3\n52,latte,31\n34,tea,3\nTotal,,4\n",
    "rank-after.csv": "Order,Family,Tribe\ndrink,coffee,latte\ndrink,tea,\n",
    "middle-tier.csv": "Category,Kind,Subcategory\ndrink,,\ndrink,coffee,\ndrink,coffee,latte\n"
    "drink,tea,\n",
    "unheaded-tier.csv": "Level 1,Level 2,\ndrink,coffee,\ndrink,coffee,latte\ndrink,tea,\n",
    "last-tier.csv": "Category,Subcategory,Item\ndrink,,\n,coffee,\n,,latte\n,tea,\n",
    "foreign-tiers.csv": "Ebene 1;Ebene 2;Ebene 3\ndrink;coffee;latte\ndrink;tea;\n",
    "unknown-tiers.csv": "Bereich,Gruppe,Ware\ndrink,,\ndrink,coffee,\ndrink,coffee,latte\n"
    "drink,tea,\n",
    "tier-uris.csv": "Level 0 URI,Level 0 preferred term,Level 1 URI,Level 1 preferred term,"
    "Level 2 URI,Level 2 preferred term,Description\n"
    f'{_URI}1,drink,,,,,"Has:\n- one\n- two"\n{_URI}1,drink,{_URI}2,coffee,,,"Has:\n- a\n- b"\n'
    f"{_URI}1,drink,{_URI}2,coffee,{_URI}3,latte,\n{_URI}1,drink,{_URI}4,tea,,,\n",
    # Paths.
    "json-paths.tsv": "id\tpath\n"
    + "".join(f"{i}\t{json.dumps(p)}\n" for i, p in enumerate(_PATHS, 1)),
    "list-paths.csv": "name,lineage\n" + "".join(f'{p[-1]},"{p}"\n' for p in _PATHS),
    "array-paths.tsv": "path\n" + "".join("{" + ",".join(p) + "}\n" for p in _PATHS),
    "id-paths.csv": "id,name,path\n1,drink,1\n5,coffee,1/5\n3,latte,1/5/3\n4,tea,1/4\n",
    "colons.txt": "drink :: coffee :: latte\ndrink :: tea\n",
    "dashes.txt": "drink -- coffee -- latte\ndrink -- tea\n",
    "heading.csv": "Categories\n" + "".join('"' + " > ".join(p) + '"\n' for p in _PATHS),
    "heading.txt": "Product categories\n" + "".join(" > ".join(p) + "\n" for p in _PATHS),
    "links.md": "# Menu\n\nWhat we serve in the house.\n\n* __drink__\n"
    "    * [coffee](c_(x).md) - Roasted.\n"
    "        * `latte`\n    * [*tea*][t]\n\n[t]: tea.md\n",
    "heading-links.md": "# [drink](#d)\n## **coffee**\n### latte {#l}\n## [[tea]]\n",
    # Codes.
    "chapters.tsv": "I\tdrink\nI00-I09\tcoffee\nI01\tlatte\nK10-K19\ttea\nII\tfood\n",
    "placeholders.csv": '"code","text"\n"05-XX","drink"\n"05Axx","coffee"\n"05A10","latte"\n'
    '"05-01","tea"\n',
    "digit-placeholders.txt": "4xx drink\n41x coffee\n411 latte\n42x tea\n",
    "one-code-range.csv": "code,title\nC00-D49,drink\nC7A-C7A,coffee\nC7A,latte\nD10-D36,tea\n",
    "numeric-ranges.txt": "001-139 drink\n001-009 coffee\n001 latte\n042-042 tea\n",
    "described-codes.csv": "code,text,description\n1,drink,Liquids\n11,coffee,Beans\n"
    "111,latte,With milk\n12,tea,Leaves\n",
    "notation.csv": f"uri,notation,prefLabel\n{_URI}7,1,drink\n{_URI}3,1.1,coffee\n"
    f"{_URI}9,1.1.1,latte\n{_URI}4,1.2,tea\n",
    "uri-first.txt": f"<{_URI}7>\tdrink\t5\n<{_URI}3>\tcoffee\t52\n<{_URI}9>\tlatte\t523\n"
    f"<{_URI}4>\ttea\t54\n",
    "mtrees.bin": "drink;J02\ncoffee;J02.200\nlatte;J02.200.325\ntea;J02.700\n",
    "tree-numbers.csv": "Descriptor UI,Name,Tree Numbers\nD01,drink,J02\nD07,coffee,J02.200\n"
    "D03,latte,J02.200.325\nD04,tea,J02.700\n",
    # Records.
    "alias.json": json.dumps(
        [{"alias": n[:3], "title": n, "parent_aliases": [p[:3]] if p else []} for n, p in _ROWS]
    ),
    "handles.yaml": "".join(
        f"- handle: {n[:2]}\n  name: {n}\n  parent: {(p or '')[:2]}\n" for n, p in _ROWS
    ),
    "remote-context.json": json.dumps(
        {
            "@context": "https://example.org/context.json",
            "conceptSet": [
                {"uri": _URI + n, "prefLabel": {"en-US": n}, "broader": [_URI + p] if p else []}
                for n, p in _ROWS
            ],
        }
    ),
    "stanzas.txt": "stopwords:en: the\n\nen:drink\nfr:boisson\nwikidata:en:Q1\n\n# Roasted\n"
    "<fr:Boisson\n"
    "en:coffee\n\n<en:coffee\nfr:crème\nen:latte\n\n<en:drink\nen:tea",
    # XML.
    "foreign.xml": '<t><Thema Nr="1" Wort="drink"><Thema Nr="2" Wort="coffee">'
    '<Thema Nr="3" Wort="latte"/></Thema><Thema Nr="4" Wort="tea"/></Thema></t>',
    "outline.opml": '<?xml version="1.0"?>\n<opml version="2.0">\n\t<head><title>Menu</title>'
    "</head>\n\t<body>\n"
    '\t\t<outline text="drink">\n\t\t\t<outline text="coffee">\n\t\t\t\t<outline text="latte"/>\n'
    '\t\t\t</outline>\n\t\t\t<outline text="tea"></outline>\n\t\t</outline>\n\t</body>\n</opml>\n',
    "fields.xml": """<taxonomy><name>Menu</name>
  <term>
    <id>1</id>
    <name xml:lang="fr">boisson</name>
    <name xml:lang="en">drink</name>
    <attribute name="volume"/>
    <children>
      <term><id>2</id><name xml:lang="en">coffee</name><children><term><id>3</id>
        <name xml:lang="en">latte</name></term></children></term>
      <term>
        <id>4</id>
        <name xml:lang="en">tea</name>
      </term>
    </children>
  </term>
</taxonomy>""",
    "ranks.xml": "<schema><segment code='10' text='drink'><family code='27' text='coffee'>"
    "<class code='35' text='latte'/></family><family code='41' text='tea'/></segment></schema>",
    "text-leaves.xml": '<menu><category name="drink"><category name="coffee"><item>latte</item>'
    '</category><category name="tea"/></category></menu>',
    "flat.xml": '<shop><categories>\n <category id="1">drink</category>\n'
    ' <category id="2" parentId="1">coffee</category>\n'
    ' <category id="3" parentId="2">latte</category>\n'
    ' <category id="4" parentId="1">tea</category>\n</categories></shop>',
    "flat-fields.xml": "<rows>"
    + "".join(
        f"<row><id>{n[:2]}</id><name>{n}</name><parent>{(p or '')[:2]}</parent></row>"
        for n, p in _ROWS
    )
    + "</rows>",
}

# A concept's code determines its only parent.
IMMOVABLE_LAYOUTS = {
    *("chapters.tsv", "placeholders.csv", "digit-placeholders.txt", "one-code-range.csv"),
    *("uri-first.txt", "numeric-ranges.txt", "described-codes.csv"),
    *("codes-by-level.csv", "named-chapter.txt", "flat-codes.json"),
}
