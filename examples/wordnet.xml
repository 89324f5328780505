<?xml version="1.0" encoding="UTF-8"?>
<LexicalResource>
  <Lexicon id="ex" label="Example" language="en" email="editor@example.org" license="MIT" version="1">
    <LexicalEntry id="ex-animal-n">
      <Lemma writtenForm="animal" partOfSpeech="n"/>
      <Sense id="ex-animal-n-1" synset="ex-0001-n"/>
    </LexicalEntry>
    <LexicalEntry id="ex-bird-n">
      <Lemma writtenForm="bird" partOfSpeech="n"/>
      <Sense id="ex-bird-n-1" synset="ex-0002-n"/>
    </LexicalEntry>
    <LexicalEntry id="ex-heron-n">
      <Lemma writtenForm="heron" partOfSpeech="n"/>
      <Sense id="ex-heron-n-1" synset="ex-0003-n"/>
    </LexicalEntry>
    <LexicalEntry id="ex-owl-n">
      <Lemma writtenForm="owl" partOfSpeech="n"/>
      <Sense id="ex-owl-n-1" synset="ex-0004-n"/>
    </LexicalEntry>
    <LexicalEntry id="ex-machine-n">
      <Lemma writtenForm="machine" partOfSpeech="n"/>
      <Sense id="ex-machine-n-1" synset="ex-0005-n"/>
    </LexicalEntry>
    <LexicalEntry id="ex-lifting_machine-n">
      <Lemma writtenForm="lifting machine" partOfSpeech="n"/>
      <Sense id="ex-lifting_machine-n-1" synset="ex-0006-n"/>
    </LexicalEntry>
    <LexicalEntry id="ex-crane-n">
      <Lemma writtenForm="crane" partOfSpeech="n"/>
      <Sense id="ex-crane-n-1" synset="ex-0007-n"/>
    </LexicalEntry>
    <LexicalEntry id="ex-winch-n">
      <Lemma writtenForm="winch" partOfSpeech="n"/>
      <Sense id="ex-winch-n-1" synset="ex-0008-n"/>
    </LexicalEntry>
    <Synset id="ex-0001-n" ili="" partOfSpeech="n">
      <Definition>a living thing that feeds and moves</Definition>
    </Synset>
    <Synset id="ex-0002-n" ili="" partOfSpeech="n">
      <Definition>an animal with feathers and wings</Definition>
      <SynsetRelation relType="hypernym" target="ex-0001-n"/>
    </Synset>
    <Synset id="ex-0003-n" ili="" partOfSpeech="n">
      <Definition>a wading bird with a long neck</Definition>
      <SynsetRelation relType="hypernym" target="ex-0002-n"/>
    </Synset>
    <Synset id="ex-0004-n" ili="" partOfSpeech="n">
      <Definition>a bird that hunts at night</Definition>
      <SynsetRelation relType="hypernym" target="ex-0002-n"/>
    </Synset>
    <Synset id="ex-0005-n" ili="" partOfSpeech="n">
      <Definition>a device that does work</Definition>
    </Synset>
    <Synset id="ex-0006-n" ili="" partOfSpeech="n">
      <Definition>a machine that raises loads</Definition>
      <SynsetRelation relType="hypernym" target="ex-0005-n"/>
    </Synset>
    <Synset id="ex-0007-n" ili="" partOfSpeech="n">
      <Definition>a tall lifting machine with a long arm</Definition>
      <SynsetRelation relType="hypernym" target="ex-0006-n"/>
    </Synset>
    <Synset id="ex-0008-n" ili="" partOfSpeech="n">
      <Definition>a lifting machine that winds a rope on a drum</Definition>
      <SynsetRelation relType="hypernym" target="ex-0006-n"/>
    </Synset>
  </Lexicon>
</LexicalResource>
