#pragma once

#include <optional>

#include "grammar/constraint.h"
#include "protocol/dialect.h"
#include "protocol/requests/field.h"

namespace lockstep {

// Reads `response_format`, `structured_outputs` and the `guided_*` fields, of which one may
// constrain the output. Throws RequestError; what is inside a schema is left to the compiler.
std::optional<Constraint> ReadConstraint(const Field& body, const DialectOptions& options);

// The same for Responses and Messages, which have `format` in place of `response_format`, with its
// `schema` beside its `type`.
std::optional<Constraint> ReadConstraint(const Field& body, const Field& format,
                                         const DialectOptions& options);

}  // namespace lockstep
