//! Finds where in the user's own code a failure arose.

use crate::redact::Mask;

/// A file under one of these folders is a library's or a runtime's. Python's libraries are named
/// too, since a Lambda package has them beside the handler.
const LIBRARY_FOLDERS: &str = "node_modules site-packages dist-packages gems vendor rustc .cargo \
    aiohttp aws_lambda_powertools awslambdaric boto3 botocore httpcore httpx jsonschema marshmallow psycopg psycopg2 \
    pydantic pydantic_core pymongo pymysql redis requests sqlalchemy stripe urllib3";
const LIBRARY_PATHS: [&str; 9] = [
    "/var/runtime/",
    "/var/lang/",
    "/opt/python/",
    "/opt/backstop",
    "/lib/python3",
    "/lib/ruby/",
    "/go/pkg/mod/",
    "/go/src/runtime/",
    "node:",
];
/// The starts of the names of libraries' functions, in Java and .NET.
const LIBRARY_NAMESPACES: &str = "java. javax. jakarta. jdk. sun. com.sun. kotlin. scala. software.amazon. \
    com.amazonaws. com.fasterxml. com.google. com.mysql. com.zaxxer. io.netty. okhttp3. org.apache. org.hibernate. \
    org.postgresql. org.springframework. lambdainternal. System. Microsoft. Amazon. Newtonsoft. Npgsql.";

/// One line of a stack. Either part may be empty.
struct Frame<'a> {
    path: &'a str,
    function: &'a str,
}

/// The innermost frame that is the user's own, or nothing.
pub(super) fn of(stack: &str, mask: &Mask<'_>) -> String {
    // Python prints the innermost frame last, and the outermost error last too.
    let last_traceback = stack.rsplit("Traceback (most recent call last):").next().unwrap_or(stack);
    let python = last_traceback.lines().rev().filter_map(python_frame);
    let mut frames = python.chain(stack.lines().filter_map(frame));
    let Some(Frame { path, function }) = frames.find(Frame::is_users) else { return String::new() };
    // The folder may be named for the release.
    let file = path.rsplit(['/', '\\']).next().unwrap_or(path);
    let parts = [file, function].into_iter().filter(|part| !part.is_empty());
    parts.map(|part| mask.label(part)).collect::<Vec<_>>().join(":")
}

impl Frame<'_> {
    fn is_users(&self) -> bool {
        let in_folder = |folder: &str| self.path.rsplit('/').skip(1).any(|part| part == folder);
        let is_library = self.path.starts_with('<')
            || LIBRARY_PATHS.iter().any(|path| self.path.contains(path))
            || LIBRARY_FOLDERS.split_ascii_whitespace().any(in_folder)
            || LIBRARY_NAMESPACES.split_ascii_whitespace().any(|namespace| self.function.starts_with(namespace));
        !is_library
    }
}

/// `File "/var/task/app.py", line 3, in handle`
fn python_frame(line: &str) -> Option<Frame<'_>> {
    let (path, rest) = line.trim().strip_prefix("File \"")?.split_once("\", line ")?;
    Some(Frame { path, function: rest.split_once(", in ").map_or("", |(_, function)| function) })
}

fn frame(line: &str) -> Option<Frame<'_>> {
    let line = line.trim().trim_end_matches(" {");
    match line.strip_prefix("at ") {
        Some(call) => node_frame(call).or_else(|| method_frame(call)).or_else(|| file_frame(call)),
        // Lambda's Java runtime leaves out the "at".
        None if line.contains(".java:") => method_frame(line),
        None => ruby_frame(line).or_else(|| file_frame(line.split(' ').next()?).filter(|go| go.path.ends_with(".go"))),
    }
}

/// `async Orders.charge [as run] (/var/task/app.js:3:7)`
fn node_frame(call: &str) -> Option<Frame<'_>> {
    let (function, place) = call.strip_suffix(')')?.split_once(" (")?;
    let function = function.split(' ').find(|word| !["async", "new"].contains(word))?;
    Some(Frame { function, ..file_frame(place)? })
}

/// `com.acme.Orders.charge(Orders.java:3)`, or `Acme.Orders.Charge(Order order) in /src/Orders.cs:line 3`
fn method_frame(call: &str) -> Option<Frame<'_>> {
    let (method, _) = call.split_once('(').filter(|(method, _)| method.contains('.') && !method.contains(' '))?;
    // Java puts the module first.
    Some(Frame { path: "", function: method.rsplit('/').next()? })
}

/// `/var/task/app.rb:3:in 'charge'`
fn ruby_frame(line: &str) -> Option<Frame<'_>> {
    let (place, function) = line.trim_start_matches("from ").split_once(":in ")?;
    let function = function.split(['`', '\'']).nth(1)?.rsplit(' ').next()?;
    Some(Frame { function, ..file_frame(place)? })
}

/// `src/main.rs:3:7`
fn file_frame(place: &str) -> Option<Frame<'_>> {
    let path = place.trim_end_matches(|c: char| c.is_ascii_digit() || c == ':');
    place[path.len()..].starts_with(':').then_some(Frame { path, function: "" })
}
