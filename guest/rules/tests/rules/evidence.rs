//! The stock rules park an error about data only if that data is the message.

use backstop_policy::testing::{Case, eventbridge, sns};
use backstop_policy::{Action, Class};

use crate::{rules, verdict};

const ORDER: &str = r#"{"id":"o-1","quantity":2,"status":"new","address":"1 High St","lines":[{"sku":"a"}]}"#;

/// An error, and a body that causes it. With [`ORDER`], the same error must be about something else.
const ABOUT_DATA: &[(&str, &str, &str)] = &[
    ("json.decoder.JSONDecodeError", "Expecting value: line 1 column 1 (char 0)", "hello"),
    ("SyntaxError", "Unexpected end of JSON input", r#"{"id":"#),
    ("JSON::ParserError", "unexpected token at 'hello'", "hello"),
    ("SyntaxError", "invalid character 'h' looking for beginning of value", "hello"),
    ("System.Text.Json.JsonException", "'h' is an invalid start of a value. Path: $ | LineNumber: 0", "hello"),
    ("xml.etree.ElementTree.ParseError", "mismatched tag: line 1, column 5", "<a></b>"),
    (
        "pydantic_core.ValidationError",
        "1 validation error for Order\nquantity\n  Input should be a valid integer [type=int_parsing, input_value='two', input_type=str]",
        r#"{"quantity":"two"}"#,
    ),
    (
        "ValidationError",
        "1 validation error for Order\ntotal\n  Field required [type=missing, input_value={'id': 'o-1'}, input_type=dict]",
        r#"{"id":"o-1"}"#,
    ),
    (
        "ValidationError",
        "1 validation error for Order\ntotal\n  Field required [type=missing, input_value={'id': 'o-2', 'note': 'xx...xx'}, input_type=dict]",
        r#"{"id":"o-2","note":"xxxxxxxxxx"}"#,
    ),
    (
        "ZodError",
        r#"[{"code":"invalid_type","expected":"string","received":"null","path":["status"],"message":"…"}]"#,
        r#"{"status":null}"#,
    ),
    (
        "ZodError",
        r#"[{"expected":"string","code":"invalid_type","path":["customer","email"],"message":"Invalid input: expected string, received undefined"}, {"co"#,
        r#"{"customer":{}}"#,
    ),
    ("ValidationError", r#""quantity" must be a number"#, r#"{"quantity":"two"}"#),
    ("ValidationError", "{'email': ['Not a valid email address.']}", r#"{"email":"x"}"#),
    (
        "ValidationError",
        "'two' is not of type 'integer'\n\nFailed validating 'type' in schema:\n    {}\n\nOn instance['quantity']:\n    'two'",
        r#"{"quantity":"two"}"#,
    ),
    (
        "UnmarshalTypeError",
        "json: cannot unmarshal string into Go struct field Order.quantity of type int",
        r#"{"quantity":"2"}"#,
    ),
    (
        "com.fasterxml.jackson.databind.exc.InvalidFormatException",
        r#"Cannot deserialize value of type `Status` from String "lost": not one of… (through reference chain: Order["status"])"#,
        r#"{"status":"lost"}"#,
    ),
    (
        "com.google.gson.JsonSyntaxException",
        "Expected BEGIN_ARRAY but was STRING at line 1 column 11 path $.lines",
        r#"{"lines":"a"}"#,
    ),
    (
        "System.Text.Json.JsonException",
        "The JSON value could not be converted to System.String. Path: $.id | LineNumber: 0 | BytePositionInLine: 7.",
        r#"{"id":7}"#,
    ),
    (
        "Newtonsoft.Json.JsonReaderException",
        "Could not convert string to integer: two. Path 'quantity', line 1, position 17.",
        r#"{"quantity":"two"}"#,
    ),
    ("serde_json::error::Error", "missing field `total` at line 1 column 12", r#"{"id":"o-1"}"#),
    ("panic", r#"on an `Err` value: Error("missing field `id`", line: 1, column: 9)"#, r#"{"sku":1}"#),
    (
        "ValidationError",
        r#"Order validation failed: quantity: Cast to Number failed for value "two" at path "quantity""#,
        r#"{"quantity":"two"}"#,
    ),
    ("anyhow::Error", "unknown variant `lost`, expected `new` at line 1 column 16", r#"{"status":"lost"}"#),
    ("ValueError", "invalid literal for int() with base 10: 'two'", r#"{"quantity":"two"}"#),
    ("NumError", r#"strconv.Atoi: parsing "two": invalid syntax"#, r#"{"quantity":"two"}"#),
    ("ArgumentError", r#"invalid value for Integer(): "two""#, r#"{"quantity":"two"}"#),
    ("NumError", r#"strconv.Atoi: parsing "two": invalid syntax"#, r#"{"quantities":"1, two"}"#),
    ("ArgumentError", "invalid base64", r#"{"data":"a b"}"#),
    ("Error", "invalid status: lost", r#"{"status":"lost"}"#),
    ("Error", "address is required", r#"{"id":"o-1"}"#),
];

#[test]
fn an_error_about_data_is_parked_only_if_the_body_bears_it_out() {
    let stock = rules("");
    for (error_type, text, bad_body) in ABOUT_DATA {
        let judge = |body: &str| verdict(&stock, &Case::new(error_type, text).body(body));
        assert_eq!(judge(bad_body).action, Action::Park, "{text}: {}", judge(bad_body).rule);
        assert_eq!(judge(&sns(bad_body)).action, Action::Park, "in an envelope: {text}");
        for body in [ORDER.into(), sns(ORDER), eventbridge("shop", "Order", ORDER)] {
            assert_eq!(judge(&body).class, Class::Unknown, "{text}: {}", judge(&body).rule);
        }
    }
}

#[test]
fn bugs_settings_races_and_odd_replies_are_retried() {
    let stock = rules("");
    for (error_type, text) in [
        ("ShippingError", "order o-1 cannot be shipped"),
        ("ShippingError", "address validation failed"),
        ("Error", "invalid rate for order 'o-1'"),
        ("TypeError", "f() missing 2 required positional arguments: 'id' and 'total'"),
        ("TypeError", "Object of type Decimal is not JSON serializable"),
        ("SyntaxError", r#"syntax error at or near "selec""#),
        (
            "ClientError",
            "An error occurred (ValidationException) when calling it: Invalid UpdateExpression: Syntax error",
        ),
        ("MissingSchema", "Invalid URL '/v1/ship': No scheme supplied. Perhaps you meant https:///v1/ship?"),
        ("TypeError", "Failed to parse URL from undefined/v1/ship"),
        ("ValueError", "SHIPPING_URL is required"),
        ("Error", "missing required field apiToken"),
        ("ValidationException", "Value null at 'tableName' failed to satisfy constraint: Member must not be null"),
        ("ForeignKeyViolation", r#"insert on table "lines" violates foreign key constraint "lines_order""#),
        ("ActiveRecord::RecordInvalid", "Validation failed: Customer must exist"),
        ("HTTPError", "404 Client Error: Not Found for url: https://a/orders/o-1"),
        ("NoSuchKey", "The specified key does not exist."),
        ("KeyError", "'total'"),
        ("Error", "a valid licence is required"),
        ("Error", "invalid id length"),
        ("FileExistsError", "/tmp/work already exists"),
        ("panic", "called `Result::unwrap()` on an `Err` value: PoisonError { .. }"),
        ("ZodError", r#"[{"code":"invalid_type","received":"undefined","path":["tracking"],"message":"Required"}]"#),
    ] {
        let verdict = verdict(&stock, &Case::new(error_type, text).body(ORDER));
        assert_eq!(verdict.class, Class::Unknown, "{text}: {}", verdict.rule);
    }
}

/// An error that the second body causes, and that a bug or a setting causes with [`ORDER`].
const REFUSALS: &[(&str, &str, &str)] = &[
    ("DataError", r#"invalid input syntax for type uuid: "undefined""#, r#"{"id":"undefined"}"#),
    ("DataError", "value too long for type character varying(12)", r#"{"id":"thirteen-long"}"#),
    ("IntegrityError", r#"null value in column "address" violates not-null constraint"#, r#"{"id":"o-1"}"#),
    ("IntegrityError", "NOT NULL constraint failed: orders.created_at", r#"{"createdAt":null}"#),
    ("UniqueViolation", "duplicate key value\nDETAIL:  Key (shop, id)=(7, 41) already exists.", r#"{"id":41}"#),
    ("ActiveRecord::RecordInvalid", "Validation failed: Address can't be blank", r#"{"address":""}"#),
    ("ValidationError", "The address field is required.", r#"{"id":"o-1"}"#),
    ("ValidationError", "API_URL is required", r#"{"api_url":""}"#),
    ("IllegalArgumentException", "id must not be null", r#"{"id":null}"#),
    ("ValidationException", "Value 'big' at 'instanceSize' failed to satisfy constraint", r#"{"size":"big"}"#),
    ("HTTPError", "400 Bad Request: the parameter courier is not supported", r#"{"courier":"owl"}"#),
    ("Error", "3 INVALID_ARGUMENT: the voucher has expired", r#"{"voucher":"v-1"}"#),
    ("Error", "invalid status: 7, cannot go on", r#"{"status":7}"#),
];

#[test]
fn a_refusal_is_parked_only_if_it_can_be_of_this_body() {
    let stock = rules("");
    for (error_type, text, bad_body) in REFUSALS {
        let judge = |body: &str| verdict(&stock, &Case::new(error_type, text).body(body));
        assert_eq!(judge(bad_body).class, Class::Permanent, "{text}: {}", judge(bad_body).rule);
        assert_eq!(judge(ORDER).class, Class::Unknown, "{text}: {}", judge(ORDER).rule);
    }
}

#[test]
fn a_date_in_the_standard_form_is_not_at_fault() {
    let judge = |date: &str| {
        let case = Case::new("ValueError", &format!("Invalid isoformat string: '{date}'"));
        verdict(&rules(""), &case.body(format!(r#"{{"due":"{date}"}}"#))).class
    };
    assert_eq!(judge("2026-03-16T14:23:11Z"), Class::Unknown);
    assert_eq!(judge("2026-02-30"), Class::Permanent);
}

#[test]
fn an_error_about_a_uuid_needs_an_id_that_is_none() {
    let judge = |id: &str| {
        let case = Case::new("ValueError", "badly formed hexadecimal UUID string");
        verdict(&rules(""), &case.body(format!(r#"{{"id":"{id}"}}"#))).class
    };
    assert_eq!(judge("o-1"), Class::Permanent);
    assert_eq!(judge("8d3f6c1e-52b7-4a0e-9d11-0c6f4b7a2e90"), Class::Unknown);
}

#[test]
fn a_package_says_nothing_of_its_errors() {
    let stock = rules("");
    for package in ["shop.validation", "shop.order.validation", "shop.unsubscribed", "shop.throttling", "shop.invalid"]
    {
        let text = "the carrier refused 'o-1'";
        let qualified = Case::new(&format!("{package}.CarrierDown"), text).body(ORDER);
        assert_eq!(verdict(&stock, &qualified).rule, "stock/unknown", "{package}");
    }
    assert_eq!(verdict(&stock, &Case::new("Timeout::Error", "")).class, Class::Transient);
}

#[test]
fn a_body_of_plain_text_is_not_blamed_for_a_page_or_an_empty_reply() {
    let stock = rules("");
    for (error_type, text) in [
        ("SyntaxError", "Unexpected end of JSON input"),
        ("SyntaxError", r#"Unexpected token '<', "<html>" is not valid JSON"#),
        ("requests.exceptions.JSONDecodeError", "Expecting value: line 1 column 1 (char 0)"),
    ] {
        assert_eq!(verdict(&stock, &Case::new(error_type, text).body("o-1")).class, Class::Unknown, "{text}");
    }
}

#[test]
fn what_lies_beneath_an_error_outranks_its_own_words() {
    let stock = rules("");
    for error_type in ["ValidationError", "ValueError", "ExceptionGroup"] {
        let own = Case::new(error_type, "address must be within the delivery limit").body(ORDER);
        assert_eq!(verdict(&stock, &own).action, Action::Park);
        for (cause, class) in [("503 Server Error", Class::Transient), ("status code 429", Class::Throttled)] {
            assert_eq!(verdict(&stock, &own.clone().cause("HTTPError", cause)).class, class, "{error_type}");
        }
    }
    let refused = Case::new("AggregateError", "").cause("Error", "connect ECONNREFUSED ::1:80");
    assert_eq!(verdict(&stock, &refused).rule, "stock/network");
}

#[test]
fn a_field_named_like_a_fault_is_only_a_field() {
    let stock = rules("");
    for field in ["rate_limit", "read_timeout", "throttle", "maxConnections", "api_key"] {
        for (error_type, text) in [
            (
                "ValidationError",
                format!("1 validation error for P\n{field}\n  No [type=x, input_value='a', input_type=str]"),
            ),
            ("UnmarshalTypeError", format!("json: cannot unmarshal string into Go struct field P.{field} of type int")),
            ("ValidationError", format!("{field} must be a number")),
        ] {
            let case = Case::new(error_type, &text).body(format!(r#"{{"{field}":"a"}}"#));
            assert_eq!(verdict(&stock, &case).action, Action::Park, "{text}");
        }
    }
}

#[test]
fn a_transaction_with_an_invalid_item_is_parked_whatever_else_it_met() {
    let cancelled = |reasons| {
        let text = format!("Transaction cancelled, please refer cancellation reasons for specific reasons [{reasons}]");
        verdict(&rules(""), &Case::new("TransactionCanceledException", &text)).action
    };
    assert_eq!(cancelled("ValidationError, TransactionConflict"), Action::Park);
    assert_eq!(cancelled("ThrottlingError, ValidationError"), Action::Park);
    assert_eq!(cancelled("None, TransactionConflict"), Action::RetryNow);
}

#[test]
fn a_duplicate_is_parked_after_one_quick_retry() {
    let mut case = Case::new("UniqueViolation", "").code("23505");
    assert_eq!(verdict(&rules(""), &case).action, Action::RetryNow);
    case.history.quick_retries = 1;
    assert_eq!(verdict(&rules(""), &case).action, Action::Park);
}

#[test]
fn no_mangled_error_or_body_makes_the_rules_panic() {
    let stock = rules("");
    let mut random = fastrand::Rng::with_seed(3);
    let mut mangle = |text: &str| {
        let [from, to] = [(); 2].map(|()| text.floor_char_boundary(random.usize(..=text.len())));
        [&text[..from], ["", "é", "'", "\"", "\n", "0"][random.usize(..6)], &text[to..]].concat()
    };
    for (error_type, text, body) in ABOUT_DATA.iter().chain(REFUSALS).cycle().take(4000) {
        assert!(verdict(&stock, &Case::new(error_type, &mangle(text)).body(mangle(body))).rule.starts_with("stock/"));
    }
}
