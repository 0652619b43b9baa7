<?php
// `get_entity_details` as a plain script, without the PHP SDK. It implements only the methods that the benchmark calls.

function send_response(array $member): never
{
    global $request;
    header('Content-Type: application/json');
    exit(encode_json(['jsonrpc' => '2.0', 'id' => $request['id']] + $member));
}

function exit_with_status(int $status): never
{
    http_response_code($status);
    exit;
}

function encode_json(mixed $value): string
{
    return json_encode($value, JSON_UNESCAPED_UNICODE | JSON_UNESCAPED_SLASHES | JSON_THROW_ON_ERROR);
}

// Unlike a curl handle, a persistent stream keeps its TLS connection from one request to the next.
function fetch_entity(int $id): object
{
    $host = substr(getenv('STDT_REST_BASE_URL'), strlen('https://'));
    $credential = base64_encode(getenv('STDT_REST_USERNAME') . ':' . getenv('STDT_REST_APPLICATION_PASSWORD'));
    $stream = stream_socket_client("tls://$host", flags: STREAM_CLIENT_CONNECT | STREAM_CLIENT_PERSISTENT);
    fwrite($stream, "GET /wp-json/eqstdt/v1/entities/$id HTTP/1.1\r\nHost: $host\r\n"
        . "Accept: application/json\r\nAuthorization: Basic $credential\r\n\r\n");
    $headers = stream_get_line($stream, 8192, "\r\n\r\n");
    preg_match('~^HTTP/1\.1 200 .*^Content-Length: (\d+)~ims', $headers, $match) or exit_with_status(502);
    return json_decode(stream_get_contents($stream, (int) $match[1]), flags: JSON_THROW_ON_ERROR);
}

function call_tool(array $arguments): never
{
    if (array_keys($arguments) !== ['id'] || !is_int($arguments['id']) || $arguments['id'] < 1) {
        send_response(['error' => ['code' => -32602, 'message' => 'Expected one argument, id, a positive integer.']]);
    }
    $entity = fetch_entity($arguments['id']);
    $content = [['type' => 'text', 'text' => encode_json($entity)]];
    send_response(['result' => ['content' => $content, 'structuredContent' => $entity, 'isError' => false]]);
}

function get_session_path(string $id): string
{
    return getenv('SESSION_DIRECTORY') . '/' . bin2hex($id);
}

function open_session(array $params): never
{
    $id = bin2hex(random_bytes(16));
    file_put_contents(get_session_path($id), encode_json($params));
    header("Mcp-Session-Id: $id");
    send_response(['result' => [
        'protocolVersion' => $params['protocolVersion'],
        'capabilities' => ['tools' => new stdClass()],
        'serverInfo' => ['name' => 'STDTBank Read-Only', 'version' => '0.1.0'],
    ]]);
}

if (isset($_SERVER['HTTP_MCP_SESSION_ID'])) {
    $file = get_session_path($_SERVER['HTTP_MCP_SESSION_ID']);
    json_decode((string) @file_get_contents($file)) or exit_with_status(404);
    if ($_SERVER['REQUEST_METHOD'] === 'DELETE') {
        unlink($file);
        exit;
    }
}

$request = json_decode(file_get_contents('php://input'), true) ?? exit_with_status(400);
match ($request['method']) {
    'initialize' => open_session($request['params']),
    'notifications/initialized' => http_response_code(202),
    'tools/call' => call_tool($request['params']['arguments']),
    'tools/list' => send_response(['result' => ['tools' => [[
        'name' => 'get_entity_details',
        'description' => 'Read one existing STDTBank entity by positive integer ID.',
        'inputSchema' => [
            'type' => 'object',
            'properties' => ['id' => ['type' => 'integer', 'minimum' => 1]],
            'required' => ['id'],
            'additionalProperties' => false,
        ],
    ]]]]),
};
