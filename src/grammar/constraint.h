#pragma once

#include <string>
#include <vector>

#include "base/ids.h"

namespace lockstep {

// What a request's output must be, as the client gave it. GrammarCompiler checks all of it.
struct Constraint {
  enum class Kind {
    kJsonSchema,  // `text` is a JSON Schema.
    kJsonObject,  // Any JSON object.
    kRegex,       // `text` must match the whole output.
    kChoice,      // The output is one of `choices`.
    kEbnf,        // `text` is a grammar in the GBNF dialect that starts at the rule `root`.
    // `text` is a JSON object in either spelling; its own "type" is optional:
    //   {"structures": [{"begin": "<a>", "schema": {...}, "end": "</a>"}], "triggers": ["<a"]}
    //   {"format": FORMAT}
    // A FORMAT is one of these, where "?" marks what may be left out:
    //   {"type": "const_string", "value": "..."}
    //   {"type": "json_schema", "json_schema": {...}, "also"?: {...},
    //    "style"?: "json" | "qwen_xml" | "python" | "gemma"}, where "also" is a second schema that
    //    a value in the style "json" satisfies
    //   {"type": "xml_parameters", "json_schema": {...}, "python"?: bool, ...}, with the fields of
    //    ParameterTags in schema_rules.h
    //   {"type": "qwen_xml_parameter", "json_schema": {...}}
    //   {"type": "any_text", "excludes"?: ["..."]}
    //   {"type": "regex", "pattern": "..."}
    //   {"type": "grammar", "grammar": "..."}
    //   {"type": "sequence" | "or", "elements": [FORMAT]}
    //   {"type": "optional" | "plus" | "star", "content": FORMAT}
    //   {"type": "tag", "begin": "...", "content": FORMAT, "end": "..." | ["..."]}
    //   {"type": "triggered_tags", "triggers": ["..."], "tags": [tag], "excludes"?: ["..."],
    //    "at_least_one"?: bool, "stop_after_first"?: bool}
    //   {"type": "tags_with_separator", "tags": [tag], "separator": "...",
    //    "at_least_one"?: bool, "stop_after_first"?: bool}
    // A special token becomes usable by being spelt in a value, begin, end, trigger or separator.
    // A stop token that is spelt last, such as harmony's <|call|>, is better left out: every stop
    // token may follow a complete output.
    kStructuralTag,
  };

  Kind kind = Kind::kJsonObject;
  std::string text;
  std::vector<std::string> choices;

  // White space between the parts of JSON. By default there may be a bounded run of it at each
  // position. Without `any_whitespace` there is one space after each comma and colon, and no other.
  bool any_whitespace = true;
  // Unless empty, a regular expression for the white space at each position, such as "[ \n]?".
  std::string whitespace_pattern;

  // A schema that lists properties, and says nothing of additional ones, forbids them.
  bool closes_objects = false;

  // The constraint describes a message's answer, and a tool call may stand in its place. Otherwise
  // it binds the raw text. Only JSON can be an answer.
  bool answer_only = false;

  // The API's name for the constraint, which a RequestError carries.
  std::string field = "response_format";
};

// Where a model's reasoning ends, for an output that starts inside it.
struct ReasoningGate {
  // The marker that ends it, such as </think>. Not empty.
  std::vector<TokenId> end;
  // Tokens that end it by being the first of the answer, such as <tool_call>.
  std::vector<TokenId> implicit_ends;
  // After this many tokens of reasoning, the marker is forced. Negative for no limit.
  int budget = -1;
  // Unless empty, the output reasons only if it begins with the first of these tokens, and the rest
  // are then forced. Any other token begins the answer.
  std::vector<TokenId> opening;
};

}  // namespace lockstep
