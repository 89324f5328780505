<?xml version="1.0" encoding="UTF-8"?>
<LexicalResource>
  <Lexicon id="ex" label="Example" language="en" email="a@example.org" license="MIT" version="1">
    <LexicalEntry id="ex-tool-n"><Lemma writtenForm="tool" partOfSpeech="n"/><Sense id="ex-tool-1" synset="ex-1-n"/></LexicalEntry>
    <LexicalEntry id="ex-axe-n"><Lemma writtenForm="axe" partOfSpeech="n"/><Form writtenForm="axes"/><Sense id="ex-axe-1" synset="ex-2-n"/></LexicalEntry>
    <LexicalEntry id="ex-ax-n"><Lemma writtenForm="ax" partOfSpeech="n"/><Sense id="ex-ax-1" synset="ex-2-n"/></LexicalEntry>
    <Synset id="ex-1-n" ili="" partOfSpeech="n"><Definition>a device for work</Definition></Synset>
    <Synset id="ex-2-n" ili="" partOfSpeech="n"><Definition>a tool for chopping</Definition><SynsetRelation relType="hypernym" target="ex-1-n"/><Example>a sharp axe</Example></Synset>
  </Lexicon>
</LexicalResource>
