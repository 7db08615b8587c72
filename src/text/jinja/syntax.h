#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "base/error.h"
#include "text/jinja/call.h"
#include "text/jinja/operators.h"
#include "text/jinja/value.h"

// A parsed template. The parser bounds the depth of the tree, so recursion over it is safe.
namespace lockstep::jinja {

// The name of a variable, as an index into Template::names.
enum class Symbol : std::size_t {};

// Names that mean something to the language.
inline constexpr Symbol kLoopSymbol{0};
inline constexpr Symbol kVarargsSymbol{1};
inline constexpr Symbol kKwargsSymbol{2};

struct Expression {
  // The comments give the operands.
  enum class Type {
    kConstant,     // `constant`, which is not a string.
    kString,       // `text`.
    kVariable,     // `symbol`, spelled `text`.
    kList,         // items...
    kTuple,        // items...
    kDict,         // key, value, key, value...
    kAttribute,    // object; the name is `text`.
    kItem,         // object, key
    kSlice,        // object, start, stop, step
    kCall,         // callee, arguments...
    kBuiltin,      // input, arguments...; a filter or a test named `text`.
    kCapture,      // The text of the block that a filter is applied to.
    kNot,          // value
    kNegate,       // value
    kAnd,          // left, right
    kOr,           // left, right
    kBinary,       // left, right
    kComparison,   // Two or more, as in a < b <= c.
    kConditional,  // if true, condition, if false
  };

  Type type = Type::kConstant;
  int line = 0;
  int height = 1;
  std::vector<Expression> operands;
  std::vector<Operator> operators;    // Between the operands.
  std::vector<std::string> keywords;  // The names of the last arguments, or "*" or "**".
  std::string text;
  Value constant;
  Symbol symbol{};
  Builtin builtin = nullptr;

  Builtin RequireBuiltin() const {
    if (builtin == nullptr) throw Error("the filter or test '{}' is not supported", Excerpt(text));
    return builtin;
  }
};

struct Statement;
using Block = std::vector<Statement>;

struct Statement {
  // The comments give the expressions, then the blocks. A target is a variable, an attribute of a
  // namespace or a tuple of targets.
  enum class Type {
    kOutput,       // value
    kIf,           // conditions...; one for each, then the else block
    kFor,          // target, iterable, maybe a condition; body, else block
    kSet,          // target, value
    kSetBlock,     // target, value made from a capture; body
    kFilterBlock,  // value made from a capture; body
    kWith,         // target, value, target, value...; body
    kMacro,        // name, then parameter, default, parameter, default...; body
    kBreak,
    kContinue,
  };

  Type type;
  std::vector<Expression> expressions;
  std::vector<Block> blocks;
  // Whether a macro reads these names, and so accepts arguments beyond its parameters.
  bool takes_varargs = false;
  bool takes_kwargs = false;
};

struct Template {
  Block body;
  std::vector<std::string> names;
};

}  // namespace lockstep::jinja
