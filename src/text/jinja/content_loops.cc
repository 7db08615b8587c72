#include "text/jinja/content_loops.h"

#include <cstddef>
#include <map>
#include <string_view>
#include <utility>
#include <vector>

namespace lockstep::jinja {
namespace {

bool IsContentKey(const Expression& key) {
  return key.type == Expression::Type::kString && key.text == "content";
}

// A graph of where values flow, with a node for each variable, for each argument of each macro,
// for the content of messages and for whatever is looped over.
class Flows {
 public:
  explicit Flows(const Block& body) { Visit(body); }

  bool ContentReachesLoop() {
    for (std::vector<Node> pending{kContent}; !pending.empty();) {
      const Node node = pending.back();
      pending.pop_back();
      if (node == kLooped) return true;
      const std::vector<Node> next = std::exchange(edges_[node], {});
      pending.insert(pending.end(), next.begin(), next.end());
    }
    return false;
  }

 private:
  struct Node {
    std::string_view name;
    std::string_view keyword;  // These two name an argument of the macro `name`.
    std::size_t position = 0;
    auto operator<=>(const Node&) const = default;
  };
  static const Node kContent;
  static const Node kLooped;

  void Connect(const Expression& value, const Node& to) {
    using enum Expression::Type;
    const std::vector<Expression>& operands = value.operands;
    if (value.type == kVariable) {
      edges_[{value.text}].push_back(to);
    } else if ((value.type == kAttribute && value.text == "content") ||
               (value.type == kItem && IsContentKey(operands[1])) ||
               (value.type == kCall && operands[0].text == "get" && operands.size() > 1 &&
                IsContentKey(operands[1]))) {
      edges_[kContent].push_back(to);
    } else if (value.type == kBuiltin || value.type == kSlice) {
      Connect(operands[0], to);
    } else if (value.type == kOr || value.type == kConditional) {
      Connect(operands.front(), to);
      Connect(operands.back(), to);
    }
  }

  void Visit(const Expression& expression) {
    const std::vector<Expression>& operands = expression.operands;
    for (const Expression& operand : operands) Visit(operand);
    if (expression.type != Expression::Type::kCall ||
        operands[0].type != Expression::Type::kVariable) {
      return;
    }
    const std::size_t first_keyword = operands.size() - expression.keywords.size();
    for (std::size_t i = 1; i < operands.size(); ++i) {
      Connect(operands[i], i < first_keyword
                               ? Node{.name = operands[0].text, .position = i}
                               : Node{operands[0].text, expression.keywords[i - first_keyword]});
    }
  }

  void Visit(const Block& block) {
    for (const Statement& statement : block) {
      const std::vector<Expression>& parts = statement.expressions;
      if (statement.type == Statement::Type::kFor) {
        Connect(parts[1], kLooped);
      } else if (statement.type == Statement::Type::kSet &&
                 parts[0].type == Expression::Type::kVariable) {
        Connect(parts[1], {parts[0].text});
      } else if (statement.type == Statement::Type::kMacro) {
        for (std::size_t i = 1; i < parts.size(); i += 2) {
          edges_[{.name = parts[0].text, .position = (i + 1) / 2}].push_back({parts[i].text});
          edges_[{parts[0].text, parts[i].text}].push_back({parts[i].text});
        }
      }
      for (const Expression& part : parts) Visit(part);
      for (const Block& inner : statement.blocks) Visit(inner);
    }
  }

  std::map<Node, std::vector<Node>> edges_;
};

const Flows::Node Flows::kContent{"<content>"};
const Flows::Node Flows::kLooped{"<looped>"};

}  // namespace

bool LoopsOverContent(const Template& program) { return Flows(program.body).ContentReachesLoop(); }

}  // namespace lockstep::jinja
