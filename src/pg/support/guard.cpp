#include "pg/support/guard.h"

#include "core/refusal.h"
#include "pg/support/value_error.h"

namespace webhooks::pg {

Error::Error(ErrorData* original)
    : std::runtime_error(original->message != nullptr ? original->message : "unknown error"),
      sqlstate_(original->sqlerrcode),
      hint_(original->hint != nullptr ? original->hint : ""),
      original_(original) {}

namespace {

// Also puts the server's stacks back when a C++ exception passes through.
struct ErrorStacks {
  sigjmp_buf* exception = PG_exception_stack;
  ErrorContextCallback* context = error_context_stack;
  ~ErrorStacks() {
    PG_exception_stack = exception;
    error_context_stack = context;
  }
};

bool survives(detail::Thunk thunk, void* closure) {
  const ErrorStacks saved;
  sigjmp_buf target;
  if (sigsetjmp(target, 0) != 0) return false;
  PG_exception_stack = &target;
  thunk(closure);
  return true;
}

// Plain data, since ereport jumps over the frame that holds it.
struct Caught {
  ErrorData* original;
  int sqlstate;
  std::array<char, 1024> message;
  std::array<char, 512> hint;
  std::array<char, NAMEDATALEN> column;
  std::array<char, NAMEDATALEN> table;

  void set(int code, const char* text, const char* advice) {
    sqlstate = code;
    strlcpy(message.data(), text, message.size());
    strlcpy(hint.data(), advice, hint.size());
  }

  // Belongs inside an ereport.
  int name_fields() const {
    if (column[0] == '\0') return 0;
    err_generic_string(PG_DIAG_COLUMN_NAME, column.data());
    if (table[0] == '\0') return 0;
    err_generic_string(PG_DIAG_TABLE_NAME, table.data());
    return err_generic_string(PG_DIAG_SCHEMA_NAME, "webhooks");
  }

  // For the server's own complaint about a value, such as its encoding. ReThrowError copies the texts.
  void name_fields(ErrorData& error) {
    if (column[0] == '\0') return;
    error.column_name = column.data();
    if (table[0] == '\0') return;
    error.table_name = table.data();
    error.schema_name = const_cast<char*>("webhooks");
  }
};

}  // namespace

void detail::call(Thunk thunk, void* closure) {
  MemoryContext context = CurrentMemoryContext;
  if (survives(thunk, closure)) return;
  MemoryContextSwitchTo(context);
  ErrorData* original = CopyErrorData();
  FlushErrorState();
  throw Error(original);
}

void detail::guard(Thunk thunk, void* closure) {
  Caught caught;
  caught.original = nullptr;
  caught.column[0] = '\0';
  try {
    thunk(closure);
    return;
  } catch (const Error& error) {
    caught.original = error.original();
    caught.set(error.sqlstate(), error.what(), error.hint().c_str());
    if (const auto* about = dynamic_cast<const ValueError*>(&error)) {
      strlcpy(caught.column.data(), about->column().c_str(), caught.column.size());
      strlcpy(caught.table.data(), about->table().c_str(), caught.table.size());
    }
  } catch (const Refusal& refusal) {
    caught.set(ERRCODE_INVALID_PARAMETER_VALUE, refusal.what(), refusal.hint().c_str());
  } catch (const std::bad_alloc&) {
    caught.set(ERRCODE_OUT_OF_MEMORY, "out of memory", "");
  } catch (const std::exception& error) {
    caught.set(ERRCODE_SYSTEM_ERROR, error.what(), "");
  }
  if (caught.original != nullptr) {
    caught.original->hide_stmt = true;
    caught.original->hide_ctx = true;
    caught.name_fields(*caught.original);
    ReThrowError(caught.original);
  }
  ereport(ERROR, errcode(caught.sqlstate), errmsg_internal("%s", caught.message.data()),
          caught.hint[0] != '\0' ? errhint("%s", caught.hint.data()) : 0, caught.name_fields(),
          errhidestmt(true), errhidecontext(true));
}

void report(int level, const std::string& message, const std::string& hint) {
  call([&] {
    ereport(level, errmsg_internal("%s", message.c_str()), hint.empty() ? 0 : errhint("%s", hint.c_str()),
            errhidestmt(true), errhidecontext(true));
  });
}

void check_for_interrupts() {
  call([] { CHECK_FOR_INTERRUPTS(); });
}

}  // namespace webhooks::pg
