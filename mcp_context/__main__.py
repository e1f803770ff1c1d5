from mcp_context.cli import main

main()
